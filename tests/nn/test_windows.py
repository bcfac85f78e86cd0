"""Convolution and pooling, against plain loops over their definitions."""

import numpy as np
import pytest

from tvmscript.errors import RunError, ScriptError

SIZES = {1: (40,), 2: (9, 11), 3: (5, 6, 7)}


def meetings(sizes, window, positions, strides, padding, dilation):
    """Each window position and offset, with the place that they meet if it is inside the data."""
    for at in np.ndindex(*positions):
        for offset in np.ndindex(*window):
            place = np.multiply(at, strides) + np.multiply(offset, dilation) - padding[: len(sizes)]
            if ((place >= 0) & (place < sizes)).all():
                yield (..., *at), (..., *offset), (..., *place)


def reach(window, dilation, padding):
    """How much shorter than its input the result of a stride of 1 is."""
    return np.subtract(window, 1) * dilation - np.reshape(padding, (2, -1)).sum(0)


def convolve(x, w, strides, padding, dilation, groups=1):
    positions = (x.shape[2:] - reach(w.shape[2:], dilation, padding) - 1) // strides + 1
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    result = np.zeros((len(x), *w.shape[:2], *positions))
    for at, offset, place in meetings(x.shape[3:], w.shape[3:], positions, strides, padding, dilation):
        result[at] += np.einsum("ngi,goi->ngo", x[place].astype("float64"), w[offset])
    return result.reshape(len(x), -1, *positions)


def convolve_transposed(x, w, strides, padding, dilation, groups, output_padding):
    sizes = np.subtract(x.shape[2:], 1) * strides + reach(w.shape[2:], dilation, padding) + output_padding + 1
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    result = np.zeros((len(x), groups, w.shape[2], *sizes))
    for at, offset, place in meetings(sizes, w.shape[3:], x.shape[3:], strides, padding, dilation):
        result[place] += np.einsum("ngi,gio->ngo", x[at], w[offset])
    return result.reshape(len(x), -1, *sizes)


def geometry(rank):
    return {"strides": [2, 1, 3][:rank], "padding": [1, 0, 2][:rank] + [3, 1, 0][:rank], "dilation": [1, 2, 1][:rank]}


def written(options):
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


ROUTES = pytest.mark.parametrize("symbolic", [{}, {"x": [0, 2]}], ids=["static", "symbolic"])
# With symbolic sizes, a convolution of enough channels runs in the library and not as a kernel.
GROUPS = pytest.mark.parametrize(("groups", "inputs", "outputs"), [(1, 5, 16), (2, 5, 16), (3, 1, 2)])


@ROUTES
@GROUPS
@pytest.mark.parametrize("rank", SIZES)
def test_convolution(check, normal, rank, groups, inputs, outputs, symbolic):
    x, w = normal(2, groups * inputs, *SIZES[rank]), normal(groups * outputs, inputs, *(3, 2, 2)[:rank])
    options = geometry(rank) | {"groups": groups}
    check(f"nn.conv{rank}d(x, w, {written(options)})", convolve(x, w, **options), x=x, w=w, symbolic=symbolic)


@ROUTES
@GROUPS
@pytest.mark.parametrize("rank", SIZES)
def test_transposed_convolution(check, normal, rank, groups, inputs, outputs, symbolic):
    x, w = normal(1, groups * inputs, *(4, 3, 3)[:rank]), normal(groups * inputs, outputs, *(3, 2, 2)[:rank])
    options = geometry(rank) | {"groups": groups, "output_padding": [1, 0, 2][:rank]}
    expected = convolve_transposed(x, w, **options)
    check(f"nn.conv{rank}d_transpose(x, w, {written(options)})", expected, x=x, w=w, symbolic=symbolic)


@pytest.mark.parametrize("shape", [(1, 64, 36, 36), (30, 64, 7, 7)], ids=["rows", "images"])
def test_convolution_too_large_to_gather_at_once(check, normal, shape):
    x, w = normal(*shape), normal(16, 64, 3, 3) / 8
    check("nn.conv2d(x, w, padding=1)", convolve(x, w, [1, 1], [1] * 4, [1, 1]), x=x, w=w, symbolic={"x": [0]})


def blocked(image, size):
    """NCHW as NCHW<size>c."""
    image = np.pad(image, [(0, 0), (0, -image.shape[1] % size), (0, 0), (0, 0)])
    return np.moveaxis(image.reshape(len(image), -1, size, *image.shape[2:]), 2, -1)


@ROUTES
def test_convolution_in_other_layouts(check, normal, symbolic):
    x, w = normal(1, 8, 5, 6), normal(18, 8, 3, 2)
    expected = convolve(x, w, [1, 1], [1] * 4, [1, 1])
    last = {"x": x.transpose(0, 2, 3, 1), "w": w.transpose(2, 3, 1, 0), "symbolic": symbolic}
    check(
        'nn.conv2d(x, w, padding=1, data_layout="NHWC", kernel_layout="HWIO")', expected.transpose(0, 2, 3, 1), **last
    )
    call = 'nn.conv2d(x, w, padding=1, data_layout="NCHW2c", kernel_layout="OIHW4i", out_layout="NCHW4c")'
    check(call, blocked(expected, 4), x=blocked(x, 2), w=blocked(w, 4), symbolic=symbolic)


@ROUTES
@pytest.mark.parametrize("out_dtype", ["int8", "int32"])
def test_integer_convolution_is_exact_and_wraps(check, normal, symbolic, out_dtype):
    x, w = (
        (normal(1, 8, 12) * 40).clip(-127, 127).astype("int8"),
        (normal(16, 8, 3) * 40).clip(-127, 127).astype("int8"),
    )
    expected = convolve(x, w, [1], [0, 0], [1]).astype("int64").astype(out_dtype)
    check(f"nn.conv1d(x, w, out_dtype={out_dtype!r})", expected, x=x, w=w, symbolic=symbolic)


def pool(x, window, positions, **geometry):
    """The maximum, sum and number of the elements in each window."""
    peak, total, count = (
        np.full((*x.shape[:2], *positions), -np.inf),
        np.zeros((*x.shape[:2], *positions)),
        np.zeros(positions),
    )
    for at, _, place in meetings(x.shape[2:], window, positions, **geometry):
        peak[at] = np.maximum(peak[at], x[place])
        total[at] += x[place]
        count[at] += 1
    return peak, total, count


@ROUTES
@pytest.mark.parametrize("rank", SIZES)
def test_pooling(check, normal, rank, symbolic):
    x, window, options = normal(2, 3, *SIZES[rank]), [4, 2, 3][:rank], geometry(rank)
    positions = (x.shape[2:] - reach(window, options["dilation"], options["padding"]) - 1) // options["strides"] + 1
    peak, total, count = pool(x, window, positions, **options)
    arguments = f"x, {window}, {written(options)}"
    check(f"nn.max_pool{rank}d({arguments})", peak, x=x, symbolic=symbolic)
    check(f"nn.avg_pool{rank}d({arguments}, count_include_pad=False)", total / count, x=x, symbolic=symbolic)
    check(f"nn.avg_pool{rank}d({arguments}, count_include_pad=True)", total / np.prod(window), x=x, symbolic=symbolic)


def test_rounding_up_adds_a_window_only_if_it_starts_in_the_data(check):
    x = np.float32([[[1, 2, 3, 4, 5]]])
    check("nn.avg_pool1d(x, 2, 2, ceil_mode=True)", [[[1.5, 3.5, 5]]], x=x)
    check("nn.avg_pool1d(x, 2, 2, 1, ceil_mode=True)", [[[0.5, 2.5, 4.5]]], x=x)


def test_pooling_between_layouts(check, normal):
    x = normal(1, 4, 4, 6)
    expected = x.reshape(1, 4, 2, 2, 3, 2).max((3, 5))
    check('nn.max_pool2d(x, 2, 2, layout="NCHW2c")', blocked(expected, 2), x=blocked(x, 2))
    split = x.reshape(1, 4, 4, 2, 3)
    check('nn.max_pool2d(x, 2, 2, layout="NCHW3w", out_layout="NHWC")', expected.transpose(0, 2, 3, 1), x=split)


@ROUTES
@pytest.mark.parametrize("size", [1, 4, 5, 17])
def test_adaptive_pooling(check, normal, size, symbolic):
    x = normal(2, 3, 12)
    means = [x[..., i * 12 // size : -(-(i + 1) * 12 // size)].mean(-1) for i in range(size)]
    check(f"nn.adaptive_avg_pool1d(x, {size})", np.stack(means, -1), x=x, symbolic=symbolic)


def test_pooling_gradients(check, normal):
    x, grad = normal(1, 2, 5, 6), normal(1, 2, 3, 3)
    options = {"strides": [2, 2], "padding": [1, 1, 1, 1], "dilation": [1, 1]}
    peak, _, count = pool(x, [3, 3], [3, 3], **options)
    of_max, of_mean = np.zeros(x.shape), np.zeros(x.shape)
    for at, _, place in meetings(x.shape[2:], [3, 3], [3, 3], **options):
        of_max[place] += grad[at] * (x[place] == peak[at])
        of_mean[place] += grad[at] / count[at]
    check(f"grad.max_pool2d_backward(grad, x, [3, 3], {written(options)})", of_max, grad=grad, x=x)
    check(f"grad.avg_pool2d_backward(grad, x, [3, 3], {written(options)})", of_mean, grad=grad, x=x)


def test_the_gradient_of_a_maximum_goes_to_the_first_peak_or_nan_whatever_the_sizes(check):
    x, grad = np.float32([[[[1, 1, 5, np.nan], [0, 1, 2, np.nan]]]]), np.float32([[[[3, 7]]]])
    expected = [[[[3, 0, 0, 7], [0, 0, 0, 0]]]]
    for symbolic in ({}, {"x": [0, 3], "grad": [3]}):
        check("grad.max_pool2d_backward(grad, x, 2, 2)", expected, grad=grad, x=x, symbolic=symbolic)


def test_the_mean_of_narrow_integers_does_not_overflow(check):
    check("nn.avg_pool1d(x, 3)", [[[110, 36]]], x=np.int8([[[100, 110, 120, -120]]]))


def test_a_negative_dilation_is_refused(run, normal):
    with pytest.raises((ScriptError, RunError), match="`dilation` must be positive"):
        run("nn.conv1d(x, w, dilation=-1)", x=normal(1, 32, 5), w=normal(32, 32, 3), symbolic={"x": [0]})


def test_the_gradient_of_pooling_needs_images(run, normal):
    with pytest.raises(ScriptError, match="`output_grad` has 2 dimensions, but its layout 'NCHW' has 4"):
        run("grad.avg_pool2d_backward(grad, x)", grad=normal(4, 4), x=normal(4, 4, 4, 4))
