"""Reading, dating and printing each release."""

import base64
import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import prim_funcs, relax_functions, seeded

import tvmscript
from tvmscript import ScriptError, assert_structural_equal, parse
from tvmscript.releases import PRINTED, RELEASES

TODAY = """
n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def shift(A: T.Buffer((n,), "int32"), by: T.int64, B: T.Buffer((n,), "int32")):
        T.func_attr({"tirx.noalias": True})
        C = T.sblock_alloc_buffer((n,), "int32")
        for i in range(n):
            with T.sblock("b"):
                v = T.axis.spatial(n, i)
                T.sblock_attr({"scale": 0.5})
                x: T.let = A[v] << 1
                C[v] = x + T.Cast("int32", by)
                B[v] = C[v]

    @R.function
    def main(x: R.Tensor((n,), "int32"), other: R.Any):
        y = R.call_tir(Module.shift, (x, n), out_ty=R.Tensor((n,), "int32"))
        z = R.call_pure_packed("f", y, 3, ty_args=R.Tensor((n,), "int32"))
        return R.full_like(z, R.const(1, "int32"))
"""
IN_2024 = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def shift(a: T.handle, b: T.handle, by: T.int64):
        T.func_attr({"tir.noalias": T.bool(True)})
        n = T.int64()
        A = T.match_buffer(a, (n,), "int32")
        B = T.match_buffer(b, (n,), "int32")
        C = T.alloc_buffer((n,), "int32")
        for i in range(n):
            with T.block("b"):
                v = T.axis.spatial(n, i)
                T.block_attr({"scale": T.float32(0.5)})
                x = T.shift_left(A[v], 1)
                C[v] = x + T.Cast("int32", by)
                B[v] = C[v]

    @R.function
    def main(x: R.Tensor(("n",), "int32"), other: R.Object):
        n = T.int64()
        y = R.call_tir(Module.shift, (x,), out_sinfo=R.Tensor((n,), "int32"), tir_vars=R.shape([n]))
        z = R.call_pure_packed("f", y, R.prim_value(3), sinfo_args=R.Tensor((n,), "int32"))
        return R.full_like(z, R.const(1, "int32"), dtype="void")
"""


def kernel(*lines, decorator="@T.prim_func"):
    return f'{decorator}\ndef f(A: T.Buffer((4,), "int32")):\n' + "".join(f"    {line}\n" for line in lines)


def graph(*lines, params='x: R.Tensor((4, 4), "float32")'):
    return f"@R.function\ndef f({params}):\n" + "".join(f"    {line}\n" for line in lines)


def run(function):
    array = np.arange(4, dtype="int32")
    tvmscript.compile(function)(array)
    return array.tolist()


def test_one_program_written_for_two_releases_is_equal():
    assert_structural_equal(parse(IN_2024), parse(TODAY))


@pytest.mark.parametrize("release", PRINTED)
@pytest.mark.parametrize("text", [TODAY, IN_2024], ids=["today", "2024"])
def test_what_is_printed_for_a_release_reads_back_told_or_not(text, release):
    module = parse(text)
    printed = module.script(release=release)
    assert_structural_equal(parse(printed, release=release), module)
    assert_structural_equal(parse(printed), module)
    assert parse(printed, release=release).script() == printed


def test_old_text_prints_as_it_was_written():
    printed = parse(IN_2024, release="0.17").script()
    for part in ("b: T.handle, by: T.int64", "tir_vars=R.shape([n])", '"tir.noalias": T.bool(True)', 'dtype="void"'):
        assert part in printed


def test_0_26_gets_handles_where_it_could_not_load_its_own_form():
    assert "A = T.match_buffer(A_handle, (n,)" in parse(TODAY).script(release="0.26")


@pytest.mark.parametrize(
    ("text", "release"),
    [
        (kernel("A[0] = 1"), "0.27"),
        (kernel('with T.block("b"):', "    A[0] = 1"), "0.23"),
        (kernel('with T.sblock("b"):', "    A[0] = 1"), "0.24"),
        (kernel("T.evaluate(T.ret(0))"), "0.25"),
        (kernel('A[0] = T.load("int32", A.data, 1)'), "0.10"),
        (kernel("B = T.allocate([4], 'int32', 'global')", "B[0] = 1"), "0.9"),
        (
            "from tvm.script import (\n    relax as R,\n    tir as K,\n)\n" + kernel("A[0] = 1").replace("T.", "K."),
            "0.23",
        ),
        ("# from tvm.script import tir as T\n\n" + kernel("A[0] = 1"), "0.23"),
        ("# from tvm.script import tir as T\n\n" + kernel("T.evaluate(T.float32(0))"), "0.17"),
        (kernel("A[0] = 1  # T.block, out_sinfo=", 'T.func_attr({"note": "with T.block(1)"})'), "0.27"),
        ("size = other.block(out_sinfo=tir.allocate)\n" + kernel("A[0] = 1"), "0.27"),
        (graph('return R.matmul(x, x, out_dtype="void")'), "0.25"),
        (graph("return R.astype(x, 'e4m3_float8')"), "0.19"),
        (kernel("T.evaluate(T.e5m2_float8(0))"), "0.19"),
        (graph('return R.call_tir("g", x, R.Tensor((4,), "float32"))'), "draft"),
    ],
)
def test_dating(text, release):
    assert parse(text).release == release


def test_contradictory_cues_show_both():
    with pytest.raises(ScriptError) as caught:
        parse(kernel('with T.block("b"):', "    A[0] = 1", decorator="@T.prim_func(s_tir=True)"))
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.span.text, diagnostic.related[0][1].text) == ("T.block", "s_tir=")


def test_a_later_spelling_names_the_earlier_one():
    with pytest.raises(ScriptError, match="it writes T.block"):
        parse(kernel('with T.sblock("b"):', "    A[0] = 1"), release="0.23")


def test_an_unknown_release_lists_the_known():
    with pytest.raises(ValueError, match="'0.17'"):
        parse(kernel("A[0] = 1"), release="0.99")


@pytest.mark.parametrize(("release", "result"), [("0.23", 0), ("0.24", 0), ("0.25", 6), ("0.27", 6)])
def test_assignment_in_a_loop_shadowed_before_it_stored(release, result):
    text = kernel("x = 0", "for i in range(4):", "    x = x + A[i]", "A[0] = x")
    assert run(parse(text, release=release))[0] == result


def test_alloc_buffer_belonged_to_the_block():
    text = kernel('B = T.alloc_buffer((4,), "int32")', "B[0] = 1")
    assert len(parse(text, release="0.23").body[0].alloc_buffers) == 1
    assert type(parse(text, release="0.24").body[0]).__name__ == "AllocBuffer"


def test_division_truncated_in_the_first_parser():
    assert run(parse(kernel("A[0] = (A[0] - 7) / 2"), release="0.10"))[0] == -3


def test_functions_were_private_by_default():
    assert parse(kernel("A[0] = 1"), release="0.13").attrs is None


def test_a_literal_took_the_type_of_a_narrow_integer():
    text = kernel('A[0] = T.Select(T.Cast("int8", A[1]) < 1, 1, 0)')
    assert "T.int8(1)" in parse(text, release="0.25").script(release="0.27")


@pytest.mark.parametrize(
    ("old", "release", "today"),
    [
        ("R.matmul(x, x, out_dtype='void')", "0.25", "R.matmul(x, x)"),
        ("R.nn.pad(x, [1, 1, 1, 1], 2.0)", "0.19", "R.nn.pad(x, [1, 1, 1, 1], pad_value=2.0)"),
        ("R.astype(x, 'e4m3_float8')", "0.19", "R.astype(x, 'float8_e4m3fn')"),
        ("R.astype(x, 'uint1')", "0.22", "R.astype(x, 'bool')"),
        ("R.take(x, R.const([0]), axis=0)", "0.17", "R.take(x, R.const([0]), axis=0, mode='fast')"),
        ("R.strided_slice(x, axes=[0], begin=[0], end=[2])", "0.17", "R.strided_slice(x, [0], [0], [2])"),
        ("R.hint_on_device(x, R.device(dev_type=1, dev_id=0))", "0.21", "R.hint_on_device(x, R.cpu())"),
        ("(1, 2)", "draft", "R.shape([1, 2])"),
    ],
)
def test_operators_keep_their_meaning(old, release, today):
    function = parse(graph(f"return {old}"), release=release)
    assert_structural_equal(function, parse(graph(f"return {today}")))
    assert_structural_equal(parse(function.script(), release=function.release.replace("draft", "0.17")), function)


def test_a_scalar_that_names_a_size_is_that_size():
    old = parse(graph("n = T.int64()", "return R.zeros((n,), 'int32')", params='size: R.Prim(value="n")'))
    assert 'size: R.Prim(value="n")' in old.script()
    assert_structural_equal(parse(old.script(release="0.27")), old)


@pytest.mark.parametrize(
    "lines",
    [
        ('p = T.allocate([4], "int32", "local")', 'B = T.Buffer((4,), "int32", data=p, scope="local")', "B[0] = 1"),
        ('with T.decl_buffer((4,), "int32", scope="local") as B:', "    B[0] = 1"),
    ],
)
def test_old_allocations_are_todays_and_print_as_written(lines):
    old = parse(kernel(*lines, "A[0] = 2"), release="0.23")
    today = kernel('B = T.alloc_local((4,), "int32")', "B[0] = 1", "A[0] = 2", decorator="@T.prim_func(s_tir=True)")
    assert_structural_equal(old, parse(today))
    assert old.script().endswith(kernel(*lines, "A[0] = 2").rstrip())


def test_a_scope_is_dropped_when_the_program_outgrows_it():
    old = parse(kernel("with T.LetStmt(A[0]) as x:", "    A[1] = x", "A[2] = 0"))
    grown = old.replace(body=(*old.body, old.body[1]))
    assert_structural_equal(parse(grown.script()), grown)


def test_a_function_without_blocks_reads_back_from_a_release_without_tirx():
    function = parse(kernel("x: T.int32 = 1", "x = x + A[3]", "A[0] = x"))
    again = parse(function.script(release="0.17"))
    assert_structural_equal(again, function)
    assert run(again)[0] == 4


def test_constant_memory():
    lines = 'p = T.allocate_const([5, 6], "int32", [2])', 'B = T.Buffer((2,), "int32", data=p)', "A[0] = B[1]"
    assert run(parse(kernel(*lines)))[0] == 6


@pytest.mark.parametrize(
    ("text", "release", "construct"),
    [
        (kernel("for i in range(0, 4, 2):", "    A[i] = 0"), "0.22", "a loop with a step"),
        (kernel("while A[0] > 0:", "    break"), "0.21", "T.break_loop"),
        (kernel("x = 1", "A[0] = x", decorator="@T.prim_func(s_tir=True)"), "0.23", "the mutable scalar `x`"),
        (kernel("T.device_entry()", "i = T.thread_id([4])", "A[i] = 0"), "0.24", "T.thread_id"),
        (kernel("B = T.alloc_buffer((4, 4), axis_separators=[1])", "B[0, 0] = 0.0"), "0.27", "axis_separators"),
        (kernel("T.realize(A[0:4], 'global')", "A[0] = 0"), "0.27", "T.realize"),
        (graph("return R.nn.selu(x)"), "0.19", "R.nn.selu"),
        (graph("return R.take(x, R.const([0]), axis=0, mode='wrap')"), "0.21", "mode='wrap'"),
    ],
)
def test_what_a_release_lacks_is_named(text, release, construct):
    with pytest.raises(ScriptError, match=f"TVM {release} cannot express .*{construct}"):
        parse(text).script(release=release)


def test_the_syntax_of_2021():
    function = parse("""
@tvm.script.tir
def total(a: ty.handle, b: ty.handle) -> None:
    A = tir.match_buffer(a, [2, 3], "int32")
    B = tir.match_buffer(b, [2], "int32")
    with tir.block([2, tir.reduce_axis(0, 3)], "sum") as [i, k]:
        with tir.init():
            B[i] = 0
        B[i] = B[i] + A[i, k]
    for j in tir.serial(0, 2):
        with tir.block([2], "flip") as [i]:
            tir.bind(i, 1 - j)
            tir.store(A.data, i * 3, tir.load("int32", B.data, i))
""")
    a, b = np.arange(6, dtype="int32").reshape(2, 3), np.zeros(2, "int32")
    tvmscript.compile(function)(a, b)
    assert (b.tolist(), a[:, 0].tolist()) == ([3, 12], [3, 12])
    assert "T.axis.remap" in function.script()
    assert_structural_equal(parse(function.script()), function)


def test_the_relax_draft_calls_members_by_bare_names():
    module = parse("""
@I.ir_module
class Module:
    @T.prim_func
    def twice(A: T.Buffer[(4,), "int32"], B: T.Buffer[(4,), "int32"]):
        for i in range(4):
            B[i] = A[i] * 2

    @R.function
    def main(x: R.Tensor((4,), "int32")):
        y = R.call_tir(twice, x, R.Tensor((4,), "int32"))
        return y
""")
    assert tvmscript.compile(module)["main"](np.arange(4, dtype="int32")).tolist() == [0, 2, 4, 6]
    assert_structural_equal(parse(module.script()), module)


def test_the_old_metadata_section():
    tensor = struct.pack("<QQiiiBBHqq2i", 0xDD5E40F096B4A13F, 0, 1, 0, 1, 0, 32, 1, 2, 8, 7, 9)
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["relax.expr.Constant"], "data": [2]},
        {"type_key": "Array", "data": [3]},
        {"type_key": "relax.expr.Constant", "attrs": {"data": "0", "span": "0"}},
    ]
    section = json.dumps({"root": 1, "nodes": nodes, "b64ndarrays": [base64.b64encode(tensor).decode()]})
    text = f'metadata = tvm.ir.load_json("""{section} """)\n' + graph('return metadata["relax.expr.Constant"][0]')
    assert_structural_equal(parse(text), parse(graph("return R.const([7, 9])")))


def test_every_printing_rule_names_a_feature_that_some_release_has():
    from tvmscript.printer import docsifier, earlier  # noqa: F401

    features = {feature for rules in docsifier._RULES.values() for feature in rules if feature}
    assert features and all(any(getattr(release, feature) for release in RELEASES.values()) for feature in features)


@seeded
@given(prim_funcs() | relax_functions(), st.sampled_from(PRINTED))
def test_any_function_is_refused_or_reads_back(function, release):
    try:
        printed = function.script(release=release)
    except ScriptError as error:
        assert "cannot express" in str(error)
    else:
        assert_structural_equal(parse(printed, release=release, check=False), function)


def test_a_device_is_named_without_its_scope_where_the_release_has_none():
    function = tvmscript.parse('@R.function\ndef f(x: R.Tensor(vdevice="llvm:0:global")):\n    return x')
    assert 'vdevice="llvm:0")' in function.script("0.17")
    assert 'vdevice="llvm:0:global")' in function.script("0.27")
