import random

import pytest
from fuzzing import OPTIONS, exercise, mutated, seed_scripts

import tvmscript

KERNEL = '@T.prim_func(s_tir=True)\ndef f(A: T.Buffer((8,), "int32"), n: T.int32):\n'
TIRX = KERNEL.replace("(s_tir=True)", "()")
BLOCK = KERNEL + '    for i in range(8):\n        with T.sblock("b"):\n            v = T.axis.spatial(8, i)\n'
GRAPH = '@R.function\ndef f(x: R.Tensor((4,), "float32"), c: R.Tensor((), "bool")):\n'
OLD = "# from tvm.script import tir as T\n"
MODULE = "@I.ir_module\nclass M:\n"
LOCAL = '    @R.function\n    def {}(y: R.Tensor((n,), "float32")):\n        return y\n'
LATER = (
    MODULE
    + "    @R.function\n    def f():\n        {}\n        return y\n    @R.function\n    def g():\n        return 1"
)

READ = {
    "own buffer in regions": BLOCK + "            B = T.sblock_alloc_buffer((8,))\n            T.writes(B[v])",
    "slice of one element and two types": BLOCK + "            T.reads(A[1 : T.int64(2)])",
    "empty scope": '@T.prim_func()\ndef f(p: T.handle("int8", "shared")):\n    T.decl_buffer(4, "int8", p, scope="")',
    "device in another scope than the module's": MODULE
    + '    I.module_global_infos({"vdevice": [I.vdevice("llvm", 0, "")]})\n    @R.function\n'
    + '    def f(x: R.Tensor(vdevice="llvm:0:global")):\n        return x',
    "function with sizes as a value": MODULE
    + '    @R.function\n    def g(y: R.Tensor(("n",))):\n        return y\n'
    + "    @R.function\n    def f():\n        h = M.g\n        both = (h, h)\n        return both",
    "view of a buffer whose extent is a vector": KERNEL.replace("8", "T.Broadcast(2, 4)") + "    B = A.view(2)",
    "mesh in the attributes of a kernel and a module": MODULE
    + '    I.module_global_infos({"mesh": [R.device_mesh((2,), I.Range(0, 2))]})\n'
    + '    I.module_attrs({"a": R.DTensor((4,), "int8", "mesh[0]", "R")})\n'
    + '    @T.prim_func(s_tir=True)\n    def f():\n        T.func_attr({"a": R.DTensor((4,), "int8", "mesh[0]", "R")})',
    "device in attributes": MODULE
    + '    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})\n    @R.function\n    def f():\n'
    + '        R.func_attr({"a": I.lookup_vdevice("llvm")})\n        return R.tuple()',
    "integer as a condition": GRAPH + "    if T.int64(1):\n        y = x\n    else:\n        y = x\n    return y",
    "wide scalable slice": KERNEL + "    A[T.Ramp(T.int64(0), 1, 4 * T.vscale())] = T.Broadcast(0, 4 * T.vscale())",
    "slice whose end overflows": KERNEL + "    A[T.Ramp(2**31 - 2, 1, 4)] = T.Broadcast(0, 4)",
    "rank beside a shape of unknown rank": "@R.function\ndef f(x: R.Tensor, s: R.Shape):\n"
    + "    y: R.Tensor(s, ndim=1) = R.reshape(x, s)\n    return y",
    "vectors in Relax": GRAPH + "    return (T.Broadcast(T.int64(1), 4), T.Ramp(T.int64(1), T.int64(1), 4))",
    "string in a result that does not fit": '@R.function\ndef f() -> R.Tuple(I.StringType()):\n    return R.str("a")',
    "type of nothing in attributes": KERNEL + '    T.func_attr({"a": R.Tuple, "b": [R.Tuple()]})',
    "parameter in attributes": KERNEL.replace("8", '"m"') + '    T.func_attr({"a": A})',
    "narrow axis": KERNEL
    + '    for i, j in T.grid(2, T.uint8(4)):\n        with T.sblock(""):\n'
    + '            a, b = T.axis.remap("SS", [i, j])',
    "region of one element": TIRX + "    T.tile.memset(A[n : n + 1], 0)",
    "symbolic layout offset": TIRX + '    B = T.alloc_shared((8,), "int32", layout=T.TileLayout(T.S[8:1] + n))',
    "bound of unknown type": TIRX + "    for i in range(T.uint32(4), T.cuda.count()):\n        A[i] = 0",
    "strides and annotations": KERNEL + '    B = T.alloc_buffer((2, 2), strides=(3, 1), annotations={"a": 1})',
    "masked store of nothing": KERNEL + "    T.masked_store()",
    "typed integer in attributes": GRAPH + '    R.func_attr({"a": [T.int64(4), T.bool(True)]})\n    return x',
    "branches that differ in their annotations": GRAPH
    + '    if c:\n        y: R.Tensor(("m",)) = x\n    else:\n        y = x\n    return y',
    "empty tuple from a cast": "@R.function\ndef f(x: R.Any):\n    return R.match_cast(x, R.Tuple)",
    "size of two local functions": GRAPH + '    n = TypeVar("n")\n' + "".join(map(LOCAL.format, "gh")) + "    return x",
    "literals in a tile call": TIRX + '    T.warp.fill(A, R.str("a"), (T.int32(1), R.tuple(n, n)))',
    "scalar in a weak result": "@R.function\ndef f(p: T.int64) -> R.Shape(ndim=1):\n    return R.shape([p + 1])",
    "string parameter": "@R.function\ndef f(s: I.StringType()):\n    return s",
    "vector scalar": KERNEL + "    x: T.int32x4 = A[0:4]\n    x = A[T.Ramp(4, 1, 4)]\n    A[0:4] = x",
    "size declared again under the name of a TypeVar": 'n = TypeVar("n")\n'
    + GRAPH
    + "    n = T.int64()\n    y = R.match_cast(x, R.Tensor((n,)))\n    m = n\n    return m",
    "cast in a narrow index map": GRAPH
    + '    m = T.index_map(lambda i: (i // 2, i % T.Cast("int32", 2)), index_dtype="int32")\n'
    + "    return R.layout_transform(x, m)",
    "call inside arithmetic": MODULE
    + "    @R.function\n    def g(a: T.int64):\n        return a\n"
    + "    @R.function\n    def f(a: T.int64):\n        return -M.g(a)",
    "no preferred extents": TIRX + "    A[T.cta_id([4], ())] = 0",
    "narrow size in an index map": GRAPH.replace("c:", "n: T.int32, c:")
    + "    return R.layout_transform(x, lambda i: (i, T.Select(i < n, 1, 0) + T.clz(n) * 0))",
    "field of a tuple that is written out": GRAPH + "    a, b = R.tuple(8, x)\n    return R.tuple(a, b)[1]",
    "emitted empty tuple": GRAPH + "    y = R.emit(())\n    return (y, R.emit(()))",
    "pointer to a string": KERNEL.replace("T.int32", "T.handle(I.StringType())") + "    A[0] = 0",
    "typed flag of a gradient": GRAPH
    + '    return R.call_tir_with_grad(I.GlobalVar("g"), (x,), R.Tensor((4,), "float32"), "h", {"k": T.bool(True)})',
    "type of a string in attributes": GRAPH + '    R.func_attr({"a": I.StringType()})\n    return x',
    "layout of a vector extent": TIRX + "    B = A.local(A[0:4])",
    "ranges whose extents overflow": BLOCK
    + '            for k, j in T.grid((T.min_value("int64"), n), 2):\n'
    + '                for z in range(2, T.min_value("int32")):\n                    A[z] = 0',
    "integers in the operands of Relax scalars": GRAPH
    + "    one = T.meta_var(T.int64(1))\n"
    + "    return (T.prefetch([one]), T.Shuffle([one], [one]), T.prefetch() < one)",
    "slice as a condition": KERNEL + "    if A[0:4]:\n        A[0] = 1",
    "masked store without an index": KERNEL + "    T.masked_store(A, n, n < 1)",
    "LLVM intrinsic without a name": KERNEL + '    T.call_llvm_intrin("int32")',
    "axis over a bool": BLOCK + '            w = T.axis.spatial(True, 0, dtype="int8")',
    "annotation that a later function belies": LATER.format("y: R.Tensor = M.g()"),
    "cast that a later function belies": LATER.format("y = R.match_cast(M.g(), R.Tensor)"),
    "emitted copy": GRAPH + "    return R.emit(x, annotate_ty=R.Any)",
    "shape from a later parameter": "@R.function\ndef f(x: R.Tensor(s, ndim=1), s: R.Shape):\n    return s",
    "function in a size": MODULE
    + "    @T.prim_func(s_tir=True)\n    def g():\n        pass\n    @R.function\n    def f(x: R.Tensor):\n"
    + "        return R.match_cast(x, R.Tensor((T.call_extern('int64', 'h', M.g),)))",
    "composition of nothing": TIRX + "    T.tile.compose_op()",
    "region that wraps around": BLOCK
    + '            for z in range(T.uint32(1), T.Cast("bool", T.int64(0)) // v):\n                A[z] = 0',
    "type of a pointer in attributes": KERNEL + '    T.func_attr({"a": T.handle("int32").ty})',
    "keywords that are no names": TIRX
    + '    T.tile.copy(A, A, **{"a.b": 1, "if": 2})\n    T.cuda.g(**{"x=1, y": 2})\n    T.hint(**{"": 1})',
    "keyword of a packed call that is no name": GRAPH.replace("function", "function(pure=False)")
    + '    return R.call_packed("g", **{"a b": 1})',
    "number as a format": GRAPH.replace("function", "function(pure=False)")
    + "    R.assert_op(c, format=T.int64(0))\n    return x",
    "unsigned range that collects to less than nothing": BLOCK
    + "            for z in range(T.uint32(1), T.Sub(T.uint32(n), T.uint32(n))):\n                A[z] = 0",
    "string stated for any value": "@R.function\ndef f(x: R.Any):\n    y: I.StringType() = x\n    return y",
    "tuple as a condition": GRAPH + "    if R.tuple(c, c):\n        y = x\n    else:\n        y = c\n    return y",
    "type of a string in old text": OLD + "@R.function\ndef f(s: I.StringType()):\n    return s",
    "size named like a built-in": KERNEL.replace("T.int32", 'R.Tensor(("bool",))') + "    A[0] = 0",
    "messages in parts in old text": OLD
    + TIRX
    + '    assert n < 1, []\n    assert n < 2, ("ValueError", "a")\n    with T.Assert(n < 3, ["a", "b"]):\n'
    + "        A[0] = 0\n    A[1] = 0",
    "handle as a statement": "@T.prim_func(s_tir=True)\ndef f(a: T.handle):\n"
    + "    A = T.match_buffer(a, 8)\n    T.evaluate(a)",
    "extent of unknown type": TIRX + "    B = A.local(T.cuda.count())",
    "hint of zero": TIRX + "    T.hint(T.int32(0))",
    "row-major view in Trainium's memory": TIRX + '    B = T.alloc_buffer((8,), scope="trn.sbuf")\n    C = B.local()',
    "whole of an extent of unknown type": TIRX + "    T.tile.memset(T.alloc_buffer(T.cuda.count()), 0)",
    "emitted string in old text": OLD + GRAPH + '    return R.emit("a", R.Object)',
    "whole float as a subject": KERNEL + '    T.attr(2.0, "a", 0)\n    A[0] = 0',
    "whole floats for a packed function": GRAPH.replace("function", "function(pure=False)")
    + '    return R.call_packed("g", x, a=1.0, b=[2.0])',
    "axis narrower than its value": BLOCK
    + '            with T.sblock("c"):\n                w = T.axis.spatial(8, T.int64(v))\n'
    + "                A[w * 2 + 1] = 0",
    "view whose index type comes back": TIRX + "    B = A.view(T.uint8(8))\n    C = B.local(8)\n    D = B.view(8)",
    "size cast in a dataflow block": "@R.function\ndef f(s: T.int64):\n    with R.dataflow():\n"
    + "        n = R.match_cast(s, T.int64)\n        y = R.shape([n + 1])\n        R.output(y)\n    return y",
    "matched parameter that is no handle": "@T.prim_func(s_tir=True)\ndef f(a: R.Tensor):\n"
    + "    A = T.match_buffer(a, 8)\n    T.evaluate(a)",
    "LLVM intrinsic in Relax": GRAPH + '    return T.call_llvm_intrin("int32", "llvm.vscale")',
    "shape from a later parameter of a kernel": "@T.prim_func()\ndef f(x: R.Tensor(s), s: R.Shape):\n    return s",
    "call cast to a size": "@R.function\ndef f(g: R.Callable(purity=True)):\n"
    + "    n = R.match_cast(g(), T.int64)\n    return R.shape([n + 1])",
    "field of a tuple in a kernel": KERNEL + "    A[0] = R.tuple(n, n + 1)[1]",
    "typed values in an allocation's annotations": KERNEL
    + '    B = T.alloc_buffer(8, annotations={"a": R.str(""), "b": [T.int32(1)], "c": T.int32(1), "d": R.Tuple})',
    "packed call in a kernel": KERNEL + '    R.call_packed("g", n, a=R.str("b"), c=T.int64(1))',
    "typed packed function": GRAPH
    + '    y = R.call_pure_packed(R.ExternFunc("g", R.Callable(purity=True)), x, ty_args=R.Any)\n    return y',
    "type with a device in a kernel": KERNEL + '    T.func_attr({"a": R.Tensor((2,), "int8", "cuda")})',
}
REFUSED = {
    "vector bound": (KERNEL + "    T.tile.memset(A[0 : T.Broadcast(8, 4)], 0)", "must be a scalar"),
    "slice as a list": (KERNEL + '    T.Call("tirx.exp", A[0:4])', "cannot take"),
    "slice searched": (KERNEL + '    A[0] = 1 in metadata["a"]', "cannot combine"),
    "pointer to a tuple": (KERNEL + "    T.tvm_access_ptr([1], A.data, 0, 8, 1)", "a dtype or a pointer"),
    "whole of a vector extent": (
        BLOCK.replace("(8,)", "T.Ramp(0, 1, 4)") + "            T.call_extern('int8', 'g', A.data)",
        "scalar",
    ),
    "axis of floats": (BLOCK + '            w = T.axis.spatial(8, i, dtype="float64")', "counts with an integer"),
    "layout in Relax": (GRAPH + '    R.func_attr({"a": T.TileLayout(0)})', "a buffer cannot be used"),
    "new buffer in a shape": (KERNEL.replace("8", 'T.Buffer(1, "int32")[0]') + "    pass", "parameters too"),
    "number as a keyword": (KERNEL + "    T.Buffer(4, **{16: 1})", "expected a string"),
    "loop in attributes": (KERNEL + '    T.func_attr({"a": T.grid(2, 2)})', "the header of a loop"),
    "local in attributes": (KERNEL + '    B = T.alloc_buffer((2,))\n    T.func_attr({"a": B})', "`B`"),
    "local in a parameter": (
        "@T.prim_func(s_tir=True)\ndef f(a: T.handle):\n    n = T.int8(0)\n    A = T.match_buffer(a, n)",
        "`n`",
    ),
    "binding of another type": (KERNEL + "    j = T.int32()\n    T.Bind(0.5, var=j)", "declared int32"),
    "buffer in Relax": (GRAPH + "    return T.Buffer((2,))", "a buffer cannot be used"),
    "device in a global info": (
        MODULE + '    I.module_global_infos({"a": [R.Tensor(vdevice="llvm")]})',
        "name another",
    ),
    "undeclared device in attributes": (MODULE + '    I.module_attrs({"a": I.lookup_vdevice("llvm")})', "declares no"),
    "buffer in a module": (MODULE + '    I.module_attrs({"a": T.Buffer((2,))})', "cannot mention"),
    "decorator in a suite of its own": (
        KERNEL + "    for i in range(2):\n        @g\n    def h(): pass",
        "a decorator must",
    ),
    "size that is no variable": (KERNEL + "    m = T.exp(1.0, is_size_var=True)", "only a variable"),
    "thread in attributes": (
        KERNEL + '    t = T.env_thread("threadIdx.x")\n    T.func_attr({"a": t})\n    T.launch_thread(t, 4)',
        "`t`",
    ),
    "float from an index map": (GRAPH + "    return R.layout_transform(x, lambda i: i * 0.5)", "an integer index"),
    "decorator of itself": (MODULE + "    @T.prim_func(s_tir=M.f)\n    def f():\n        pass", "no member `f`"),
}


def test_mutated_scripts_are_refused_with_a_place_or_survive_a_round_trip():
    pick, scripts = random.Random(0), seed_scripts()
    # Without its comment and imports, more of each script's mutations fall on the script.
    scripts = [script[script.index("@") :] for script in scripts] + list(READ.values())
    read = [exercise(mutated(scripts, pick), run % 4 != 0, **pick.choice(OPTIONS)) for run in range(3_000)]
    assert 100 < sum(read) < 2_900


@pytest.mark.parametrize("name", READ)
def test_odd_scripts_survive_a_round_trip_under_each_option(name):
    assert all(exercise(READ[name], **options) for options in OPTIONS)


@pytest.mark.parametrize("name", REFUSED)
def test_what_could_not_be_printed_is_refused(name):
    text, message = REFUSED[name]
    with pytest.raises(tvmscript.ScriptError, match=rf"<script>:\d+:\d+: error: .*{message}"):
        tvmscript.parse(text, check=False)


@pytest.mark.parametrize(
    "body", ["    {0} = x", "    if c:\n        {0} = R.concat([x, x])\n    else:\n        {0} = 1"]
)
def test_an_annotation_that_an_old_release_let_pass_prints_unchecked_for_a_new_one(body):
    node = tvmscript.parse(GRAPH + body.format('y: R.Tensor((8,), "float32")') + "\n    return y", release="0.17")
    assert "check_well_formed=False" in node.script("0.27")
    tvmscript.assert_structural_equal(node, tvmscript.parse(node.script("0.27")))


def test_an_attribute_that_the_release_lacks_is_kept():
    call = "R.layout_transform(x, lambda i: (i // 2, i % 2), input_axis_separators=[1])"
    assert "input_axis_separators=[1]" in tvmscript.parse(f"{GRAPH}    return {call}", release="0.17").script()


def test_local_functions_are_equal_whether_or_not_they_share_a_size():
    shared = tvmscript.parse(READ["size of two local functions"])
    apart = tvmscript.parse(shared.script("0.25"), release="0.25")
    assert tvmscript.structural_equal(shared, apart)
    assert tvmscript.structural_hash(shared) == tvmscript.structural_hash(apart)


def test_assigning_a_slice_to_a_vector_scalar_stores_it():
    text = READ["vector scalar"]
    tvmscript.assert_structural_equal(tvmscript.parse(text.replace("T.Ramp(4, 1, 4)", "4:8")), tvmscript.parse(text))


def test_a_pointer_to_vectors_counts_in_vectors():
    kernel = tvmscript.parse(KERNEL + '    T.evaluate(A.access_ptr("r", content_lanes=4, offset=4))')
    assert 'T.tvm_access_ptr(T.type_annotation("int32x4"), A.data, 1, 1, 1)' in kernel.script()


def test_a_size_may_have_the_name_of_its_function():
    assert exercise('@R.function\ndef m(x: R.Tensor(("m",))):\n    return x', check=False, release="0.23")


@pytest.mark.parametrize("launch", ["A[t] = 0\n    with T.launch_thread(t, 4):", "with T.launch_thread(t, t):"])
def test_a_thread_that_is_used_before_its_launch_is_declared_as_one(launch):
    body = f'    t = T.env_thread("threadIdx.x")\n    {launch}\n        A[t] = 1'
    assert exercise(KERNEL + body, check=False)


def test_a_slice_as_a_condition_is_not_decided_while_reading():
    assert "if A[T.Ramp(0, 1, 4)]:" in tvmscript.parse(READ["slice as a condition"]).script()


def test_a_range_that_ends_before_its_start_is_empty_even_if_unsigned():
    kernel = tvmscript.parse(KERNEL + "    for i in range(T.uint32(5), T.uint32(2)):\n        A[0] = 1")
    assert kernel.body[0].extent.value == 0


def test_regions_stay_where_an_init_uses_what_the_body_defines():
    body = ("k = 1", "with T.init():", "    A[k % 6] = 0", "A[k % 6] = v")
    assert exercise(BLOCK + "".join(f"            {line}\n" for line in body), check=False, hide_inferred=True)


def test_integers_that_the_draft_passes_to_a_kernel_are_one_shape():
    node = tvmscript.parse(GRAPH + '    return R.call_tir("g", (1, 2), R.Tensor((4,), "int8"))', release="draft")
    assert "(R.shape([1, 2]),)" in node.script()
    tvmscript.assert_structural_equal(node, tvmscript.parse(node.script()))


def test_a_type_is_not_hidden_where_reading_would_see_through_a_variable_to_a_literal():
    body = "    z: R.Tensor = T.bool(True)\n    w: R.Tensor = R.multiply(z, z)\n    return w"
    assert exercise(GRAPH + body, check=False, show_all_ty=False)


def test_an_earlier_release_outputs_a_scalar_and_not_its_size():
    text = READ["size cast in a dataflow block"].replace("output(y)", "output(n, y)")
    assert "R.output(n_value, y)" in tvmscript.parse(text).script("0.25")
