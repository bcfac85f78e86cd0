"""What calls of these operators print as, the types that they get, and what is said of wrong ones."""

import re
from pathlib import Path

import pytest

import tvmscript

OPERANDS = {
    "image": '(2, 4, 8, 8), "float32"',
    "sized": '("n", 4, "h", "w"), "float32"',
    "blocked": '(2, "c", 8, 8, 4), "float32"',
    "ranked": 'dtype="float32", ndim=4',
    "unknown": "",
    "filters": '(6, 4, 3, 3), "float32"',
    "half": '(6, 4, 3, 3), "float16"',
    "four": '(4,), "float32"',
    "some": '("k",), "float32"',
    "labels": '(2, 8, 8), "int64"',
}


def binding(call):
    """The type and the value that `R.<call>` prints with."""
    parameters = ", ".join(f"{name}: R.Tensor({ty})" for name, ty in OPERANDS.items())
    function = tvmscript.parse(f"@R.function\ndef main({parameters}):\n    result = R.{call}\n    return result\n")
    tvmscript.assert_structural_equal(tvmscript.parse(function.script()), function)
    return re.search(r"result: (.*) = R\.(.*)", function.script()).groups()


@pytest.mark.parametrize(
    ("call", "printed"),
    [
        (
            "nn.conv2d(image, filters, 2, (1, 0), dilation=[1])",
            "nn.conv2d(image, filters, strides=[2, 2], padding=[1, 0, 1, 0], dilation=[1, 1], groups=1, "
            'data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)',
        ),
        (
            'nn.avg_pool2d(image, 3, padding=1, layout="NHWC")',
            "nn.avg_pool2d(image, pool_size=[3, 3], strides=[1, 1], dilation=[1, 1], padding=[1, 1, 1, 1], "
            'ceil_mode=False, count_include_pad=False, layout="NHWC", out_layout="NHWC")',
        ),
        ("nn.pad(four, (1, 2))", 'nn.pad(four, pad_width=[1, 2], pad_value=0.0, pad_mode="constant")'),
        (
            "nn.attention(image, image, image, ranked, scale=0.5)",
            "nn.attention_bias(image, image, image, ranked, scale=T.float32(0.5), causal_mask=None, window_size=None)",
        ),
        ("image.affine_grid(unknown, 3)", "image.affine_grid(unknown, R.shape([3, 3]), align_corners=True)"),
        ('grad.take_backward(four, four, labels, mode="")', "grad.take_backward(four, four, labels, axis=None)"),
        ("nn.relu6(image)", "clip(image, 0, 6)"),
    ],
)
def test_printed_arguments(call, printed):
    assert binding(call)[1] == printed


@pytest.mark.parametrize(
    ("call", "ty"),
    [
        ("nn.conv2d(sized, filters, strides=(1, 2))", '(n, 6, h - 2, (w - 3) // 2 + 1), dtype="float32"'),
        ('nn.conv2d(image, filters, out_layout="NCHW4c", out_dtype="float16")', '(2, 2, 6, 6, 4), dtype="float16"'),
        ("nn.conv2d(ranked, filters)", 'dtype="float32", ndim=4'),
        ("nn.conv2d(unknown, filters)", "ndim=4"),
        (
            'nn.conv2d_transpose(sized, filters, 2, kernel_layout="OIHW")',
            '(n, 6, h * 2 + 1, w * 2 + 1), dtype="float32"',
        ),
        ('nn.max_pool2d(blocked, 2, 2, layout="NCHW4c")', '(2, c, 4, 4, 4), dtype="float32"'),
        ('nn.max_pool2d(blocked, layout="NCHW4c", out_layout="NHWC")', '(2, 8, 8, c * 4), dtype="float32"'),
        ("nn.max_pool2d(image, 3, 2, ceil_mode=True)", '(2, 4, 4, 4), dtype="float32"'),
        ("nn.adaptive_avg_pool2d(sized, 7)", '(n, 4, 7, 7), dtype="float32"'),
        ("nn.layer_norm(image, some, some, 1)", 'dtype="float32", ndim=4'),
        ("nn.pad(unknown, [1, 1, 0, 0])", "ndim=2"),
        ("nn.batch_flatten(sized)", '(n, 4 * h * w), dtype="float32"'),
        ('nn.nll_loss(image, labels, reduction="none")', '(2, 8, 8), dtype="float32"'),
        ("nn.attention(ranked, ranked, unknown)", 'dtype="float32", ndim=4'),
        ('image.resize2d(blocked, 5, layout="NCHW4c")', '(2, c, 5, 5, 4), dtype="float32"'),
    ],
)
def test_inferred_type(call, ty):
    assert binding(call)[0] == f"R.Tensor({ty})"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("nn.conv2d(image, filters, groups=2)", "`data` has 4 channels, but `weight` takes 8 in its 2 groups"),
        ("nn.conv2d(image, half)", "float32 and float16"),
        ("nn.conv2d(labels, filters)", "`data` has 3 dimensions, but its layout 'NCHW' has 4"),
        ("nn.conv2d(image, filters, padding=(1, 2, 3))", "has 3 numbers, but takes 1 or 2 or 4"),
        ("nn.conv2d(image, filters, strides=0)", "`strides` must be positive"),
        ('nn.conv2d(image, filters, kernel_layout="NCHW")', "must have exactly the axes O, I, H, W"),
        ('nn.max_pool2d(image, layout="nchw")', "'nchw' is not a layout"),
        ('nn.max_pool2d(blocked, layout="NCHW8c")', "has a block of 4"),
        ("nn.softmax(labels)", "must have a float dtype, got int64"),
        ("nn.layer_norm(image, four, four, -1)", "axis 0 of `gamma` must have extent 8, got 4"),
        ("nn.group_norm(image, four, four, 3, 1, [2, 3])", "4, is not a multiple of `num_groups`, 3"),
        ("nn.instance_norm(image, four, four, 1, [1, 2])", "include the channel axis"),
        ("nn.pad(image, [1, 1])", "two numbers for each dimension"),
        ('nn.nll_loss(image, labels, reduction="average")', '`reduction` must be one of "none", "sum", "mean"'),
        ("nn.attention(image, filters, filters)", "axis 0 of `key` must have extent 2, got 6"),
        ("image.resize2d(image, (1, 2, 3))", "`size` must have 2 extents, got 3"),
    ],
)
def test_mistake(call, message):
    with pytest.raises(tvmscript.ScriptError, match=re.escape(message)):
        binding(call)


def test_the_printed_arguments_of_the_shared_case_read_back():
    (function,) = tvmscript.parse_file(Path(__file__).parents[1] / "cases" / "op_arguments.py").values()
    tvmscript.assert_structural_equal(tvmscript.parse(function.script()), function)
