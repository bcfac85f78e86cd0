"""Whatever an operator is given, reading ends in IR that survives a round trip, or in an error with its place."""

import random
import re

import pytest
from fuzzing import exercise
from operators.oracle import parameters_of

import tvmscript
from tvmscript.ops import all_operators
from tvmscript.ops.parameters import Operand

TENSORS = {
    "unknown": "R.Tensor",
    "ranked": 'R.Tensor(dtype="float32", ndim=4)',
    "untyped": "R.Tensor((4, 4))",
    "single": 'R.Tensor((), "float32")',
    "truth": 'R.Tensor((), "bool")',
    "vector": 'R.Tensor((4,), "float32")',
    "matrix": 'R.Tensor((4, 4), "float32")',
    "cube": 'R.Tensor((4, 4, 4), "float32")',
    "image": 'R.Tensor((4, 4, 4, 4), "float32")',
    "volume": 'R.Tensor((4, 4, 4, 4, 4), "float32")',
    "index": 'R.Tensor((4,), "int64")',
    "indices": 'R.Tensor((4, 1), "int32")',
    "some": 'R.Tensor(("n",), "float32")',
    "rows": 'R.Tensor(("n", "m"), "float32")',
    "sized": 'R.Tensor(("n", 4, "m", "n + m"), "float32")',
    "nothing": 'R.Tensor((0,), "int64")',
    "empty": 'R.Tensor((0, 0, 0, 0), "float32")',
    "negative": 'R.Tensor((-3,), "int64")',
    "backward": 'R.Tensor((4, -3), "int64")',
    "long": 'R.Tensor((2**40,), "int64")',
    "vast": 'R.Tensor((2**62, 2**62, 2**62, 2**62), "float32")',
    "deep": 'R.Tensor(dtype="float32", ndim=1000)',
    "deep_indices": 'R.Tensor(dtype="int64", ndim=1000)',
    "lanes": 'R.Tensor((4, 4), "float32x4")',
    "pointers": 'R.Tensor((4,), "handle")',
    "void": 'R.Tensor((4,), "void")',
    "placed": 'R.Tensor((4, 4), "float32", "llvm")',
    "shaped": 'R.Tensor(dims, "float32")',
    "loose": 'R.Tensor(anyshape, "float32")',
    "sharded": 'R.DTensor((4, 4), "float32", "mesh[0]", "S[1]")',
    "spread": 'R.DTensor((4, 4, 4, 4), "float32", "mesh[0]", "R")',
}
OTHERS = {
    "dims": "R.Shape((4, 4))",
    "anyshape": "R.Shape",
    "twodims": "R.Shape(ndim=2)",
    "anything": "R.Any",
    "pair": 'R.Tuple(R.Tensor((4,), "float32"), R.Tensor((4,), "float32"))',
    "count": 'R.Prim("int64")',
    "narrow": 'R.Prim("uint8")',
    "real": 'R.Prim("float32")',
    "wide": 'R.Prim("int32x4")',
    "callee": "R.Callable",
}
NUMBERS = ["0", "1", "2", "4", "-1", "-2", "-5", "2**31", "2**63 - 1", "2**63", "-2**63", "10**400", "True", "0.5"]
LITERALS = [
    *NUMBERS,
    *("None", "-0.0", "1e300", "1e999", 'float("nan")', "T.int32(2)", "T.uint64(2**63)", "T.float16(1)", "count - 1"),
    *('""', '"f"', '"n"', '"nan"', '"void"', '"handle"', '"bool"', '"int8"', '"float16"', '"int8x4"', '"llvm"'),
    *('"NHWC"', '"NCHW4c"', '"ij->ji"', '"...,..."', '"mesh[0]"', '"R"', '"S[9]"', '"R, R"', '"{}"', "R.cpu()"),
    *("()", "[]", "[[]]", "[[1], [2]]", "[None]", "{}", '{"a": [1]}', "[1, 0]", "[0, 1, 2, 3]", "[1] * 1001"),
    *("R.shape([])", "R.shape([2, -1])", "R.const(1)", 'R.dtype("int8")', 'R.str("f")', "R.null_value()"),
    *("T.int64(1)", "T.float64(0.5)", "T.bool(True)", "R.tuple()", "R.tuple(vector)"),
    *("R.Tensor", 'R.Tensor((4,), "float32")', "[R.Tuple(R.Any)]", 'metadata["ir.GenericConst"][0]'),
    *("R.exp(vector)", "R.shape_of(rows)", "pair[0]", "lambda i: (i // 3, i % 3)", "lambda i, j: (j - i, 2**62)"),
]
# From these, chance finds a first call that is accepted.
PLAIN_TENSORS = ["unknown", "unknown", "vector", "matrix", "cube", "image", "index"]
PLAIN_OPERANDS = ["unknown", "1", "1", "(4, 4)", '"f"', "[0]", "spread"]
PLAIN_ATTRIBUTES = {
    **{"dtype": ['"float32"'], "te_grad_name": ['"f"']},
    **{"out_ty": ["R.Tensor"], "device_mesh": ['"mesh[0]"'], "placement": ['"R"'], "subscripts": ['"i"']},
    **{"dst_vdevice": ['"llvm"', "R.cpu()"], "index_map": ["lambda i: (i,)"]},
}


def odd_value(pick):
    def atom():
        return pick.choice(pick.choice([NUMBERS, LITERALS, LITERALS, list(TENSORS), list(OTHERS)]))

    return pick.choice(
        [atom(), atom(), atom(), f"({atom()},)", f"[{atom()}, {atom()}]", f"[{pick.choice(NUMBERS)}] * 2"]
    )


def script_of(call):
    """A module that makes the call, and declares the values that it names."""
    types = {**OTHERS, **TENSORS}
    used = set(re.findall(r"(?<![.\"])\b\w+\b(?![=\"])", call)) & set(types)
    used |= {word for key in used for word in re.findall(r"\w+", types[key])}
    params = ", ".join(f"{key}: {ty}" for key, ty in types.items() if key in used)
    return f"""
@I.ir_module
class Module:
    I.module_global_infos({{"mesh": [R.device_mesh((2,), I.Range(0, 2))], "vdevice": [I.vdevice("llvm")]}})

    @R.function(pure=False)
    def main({params}):
        out = {call}
        return out
"""


def is_accepted(operator, arguments):
    """What a script must give goes by position, and the rest by keyword."""
    positional = [p.name for p in parameters_of(operator) if p.default is p.empty and p.kind != p.KEYWORD_ONLY]
    written = [value if name in positional else f"{name}={value}" for name, value in arguments.items()]
    return exercise(script_of(f"R.{operator.name}({', '.join(written)})"))


def plain_arguments(operator, pick):
    kinds = {parameter.name: parameter.kind for parameter in operator.parameters}

    def choices(name):
        if name in PLAIN_ATTRIBUTES:
            return PLAIN_ATTRIBUTES[name]
        if name in kinds and not isinstance(kinds[name], Operand):
            return ["0", "1", "[1, 1]"]
        return PLAIN_TENSORS if name in kinds and kinds[name].by_type else PLAIN_OPERANDS

    required = [p.name for p in parameters_of(operator) if p.default is p.empty or p.name == "out_ty"]
    for attempt in range(1000):
        # Most operators take tensors of which nothing is known, however many they take.
        arguments = {name: pick.choice(choices(name)[: 2 if attempt % 2 else None]) for name in required}
        if is_accepted(operator, arguments):
            return arguments
    raise AssertionError(f"no call of R.{operator.name} was accepted")


@pytest.mark.parametrize("name", sorted({operator.name for operator in all_operators().values()}))
def test_swapping_one_argument_after_another(name):
    operator, pick = all_operators()[name], random.Random(name)
    arguments = plain_arguments(operator, pick)
    tensors = {parameter.name for parameter in operator.operands if parameter.kind.by_type}
    for parameter in parameters_of(operator) * 3:
        is_tensor = parameter.name in tensors and pick.random() < 0.8
        swapped = arguments | {parameter.name: pick.choice(list(TENSORS)) if is_tensor else odd_value(pick)}
        arguments = swapped if is_accepted(operator, swapped) else arguments


@pytest.mark.parametrize(
    "call",
    [
        "R.tensor_to_shape(negative)",
        "R.less(vector, T.int64(1))",
        'R.call_tir(R.ExternFunc("f"), (), R.Tensor)',
        'R.to_vdevice(sharded, "llvm")',
        'R.memory.alloc_storage((), 0, "global", "uint8")',
        'R.memory.view(lanes, (64,), "float32")',
        'R.einsum((unknown,), "a" * 500000)',
        "R.reshape(spread, [1] * 999 + [256])",
        "R.layout_transform(vector, lambda i: (sum([i // 2, i] * 400),))",
    ],
)
def test_what_is_odd_but_not_wrong(call):
    assert exercise(script_of(call))


@pytest.mark.parametrize(
    "call",
    [
        'R.ones([1] * 1001, "int8")',
        "R.memory.view(unknown, [1] * 1001)",
        "R.tensor_to_shape(long)",
        "R.expand_dims(vector, range(10**5))",
        "R.tile(some, [2] * 10**5)",
        "R.stack((deep, deep))",
        "R.take(deep, deep_indices, 0)",
        "R.one_hot(deep_indices, 1, 0, 2)",
        "R.meshgrid([unknown] * 1001)",
        'R.einsum((deep, matrix), "...,ij")',
        "R.nn.pad(unknown, [1] * 2002)",
        "R.layout_transform(some, lambda i: [i] * 1001)",
        "R.split(some, range(65535))",
        "R.concat([some, vector] * 10**5)",
        "R.split(R.reshape(some, [1] * 999 + [-1]), 65536, -1)",
    ],
)
def test_a_type_that_would_be_too_large(call):
    with pytest.raises(tvmscript.ScriptError, match=r"R\.[\w.]+: .* over the limit"):
        tvmscript.parse(script_of(call))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.nn.adaptive_avg_pool2d(image, 2**63)", "does not fit int64"),
        ("R.nn.attention(image, image, image, scale=1e300)", "does not fit float32"),
        ("R.image.resize2d(image, 2, roi=1e300)", "does not fit float32"),
        ("R.arange(0.5, 4, wide)", "their lanes differ"),
        ("R.vm.alloc_storage((4,), 0, T.int64(1))", "expected a dtype"),
    ],
)
def test_a_value_that_could_not_be_read_back(call, message):
    with pytest.raises(tvmscript.ScriptError, match=message):
        tvmscript.parse(script_of(call))
