"""Resizing, sampling and detection, against `numpy.interp` and cases small enough to work out."""

import numpy as np
import pytest

from tvmscript.errors import RunError, ScriptError

COORDINATES = {
    "half_pixel": lambda x, size, target: (x + 0.5) * size / target - 0.5,
    "pytorch_half_pixel": lambda x, size, target: (x + 0.5) * size / target - 0.5 if target > 1 else x,
    "asymmetric": lambda x, size, target: x * size / target,
    "align_corners": lambda x, size, target: np.linspace(0, size - 1, target),
    "tf_half_pixel_for_nn": lambda x, size, target: (x + 0.5) * size / target,
}


def interpolated(x, axis, points):
    return np.apply_along_axis(lambda row: np.interp(points, np.arange(len(row)), row), axis, x)


@pytest.mark.parametrize("mode", COORDINATES)
def test_linear_resize(check, normal, mode):
    x = expected = normal(1, 3, 4, 7, 2)
    for axis, target in enumerate([1, 9, 3], 1):
        expected = interpolated(expected, axis, COORDINATES[mode](np.arange(target), x.shape[axis], target))
    check(f'image.resize3d(x, (1, 9, 3), layout="NDHWC", coordinate_transformation_mode={mode!r})', expected, x=x)


@pytest.mark.parametrize(
    ("rounding", "sources"),
    [
        ("round", [0, 0, 1, 2, 2, 2]),
        ("round_prefer_floor", [0, 0, 1, 1, 2, 2]),
        ("round_prefer_ceil", [0, 1, 1, 2, 2, 2]),
        ("floor", [0, 0, 1, 1, 2, 2]),
        ("ceil", [0, 1, 1, 2, 2, 2]),
    ],
)
def test_nearest_resize_copies_values_exactly(check, rounding, sources):
    x = np.arange(9, dtype="int32").reshape(1, 1, 3, 3) + 2**30
    options = f'method="nearest_neighbor", coordinate_transformation_mode="asymmetric", rounding_method={rounding!r}'
    check(f"image.resize2d(x, 6, {options})", x[:, :, sources][..., sources], x=x, symbolic={"x": [2]})


@pytest.mark.parametrize(("exclude", "first"), [(0, 0.3125), (1, 5 / 17)])
def test_cubic_resize_follows_a_parabola(run, exclude, first):
    x = np.arange(6, dtype="float32").reshape(1, 1, 1, 6) ** 2
    options = f'method="cubic", coordinate_transformation_mode="asymmetric", cubic_alpha=-0.5, cubic_exclude={exclude}'
    result = run(f"image.resize2d(x, (1, 12), {options})", x=x).ravel()
    np.testing.assert_allclose(result[1:9], [first, *(np.arange(2, 9) / 2) ** 2], 1e-5)


def test_crop_and_resize_extrapolates(check):
    options = 'roi=[0, 0.5, 1, 1.5], coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=-1'
    check(f"image.resize2d(x, (1, 5), {options})", [[[[2, 3, 4, -1, -1]]]], x=np.float32([[[[0, 2, 4]]]]))


def test_an_unknown_method_is_named_when_it_must_run(run, normal):
    with pytest.raises(ScriptError, match="`method` must be one of"):
        run('image.resize2d(x, 4, method="bilinear")', x=normal(1, 1, 2, 2))


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_sampling_an_affine_grid_that_transposes(check, normal, method, align_corners):
    x, swap = normal(1, 2, 3, 4), np.float32([[[0, 1, 0], [1, 0, 0]]])
    grid = f"R.image.affine_grid(swap, (4, 3), {align_corners})"
    check(f"image.grid_sample(x, {grid}, {method!r}, align_corners={align_corners})", x.swapaxes(2, 3), x=x, swap=swap)


@pytest.mark.parametrize(
    ("padding", "expected"),
    [("zeros", [0, 5, 15, 15, 0]), ("border", [10, 10, 15, 30, 30]), ("reflection", [20, 15, 15, 25, 10])],
)
def test_sampling_outside_the_image(check, padding, expected):
    grid = np.float32([[[[-2, -1.5, -0.5, 1.5, 3]], [[0] * 5]]])
    call = f"image.grid_sample(x, grid, padding_mode={padding!r}, align_corners=True)"
    check(call, [[[expected]]], x=np.float32([[[[10, 20, 30]]]]), grid=grid)


RAMP = np.arange(2 * 6 * 8, dtype="float32").reshape(2, 1, 6, 8)


@pytest.mark.parametrize(("mode", "past_centre"), [("avg", 0), ("max", 0.5 * 8 + 0.5)])
def test_roi_align_of_a_ramp(check, mode, past_centre):
    centres = 48 + np.array([[1], [3]]) * 8 + np.array([2, 4]) + past_centre
    call = f"vision.roi_align(x, rois, 2, 0.5, mode={mode!r})"
    check(call, [[centres]], x=RAMP, rois=np.float32([[1, 2, 0, 10, 8]]))


def test_roi_pool_gives_zero_for_bins_outside(check):
    rois = np.float32([[0, 0, 0, 3, 3], [1, 6, 4, 9, 7]])
    check("vision.roi_pool(x, rois, 2, 1.0)", [[[[9, 11], [25, 27]]], [[[95, 0], [0, 0]]]], x=RAMP, rois=rois)


@pytest.mark.parametrize(
    ("region", "message"),
    [([2, 0, 0, 1, 1], "the batch has 2"), ([0, 0, 0, np.nan, 1], "not finite"), ([0, 0, 0, 1e9, 1], "the limit is")],
)
def test_a_corrupt_region_is_an_error(run, region, message):
    with pytest.raises(RunError, match=message):
        run("vision.roi_align(x, rois, 2, 1.0)", x=RAMP, rois=np.float32([region]))


def test_decoding_boxes(check):
    operands = {"scores": np.log(np.float32([[[4], [1], [5]]])), "offsets": np.float32([[1, 0, 0, np.log(2)]])}
    call = "vision.multibox_transform_loc(scores, offsets, anchor, threshold=0.2, variances=(0.5, 1, 1, 1))"
    check(call, ([[[-2, 1, 6, 3]]], [[[0.4], [0], [0.5]]]), anchor=np.float32([[[0, 0, 2, 4]]]), **operands)


# Class, score and corners. The first three overlap by 0.8, 0.8 and 0.64; the last stands apart.
BOXES = np.float32([[[0, 0.6, 0, 0, 8, 10], [0, 0.9, 0, 0, 10, 10], [1, 0.7, 0, 0, 10, 8], [0, 0.2, 20, 20, 30, 30]]])
SPARE = [-1] * 6
CANDIDATES = {"boxes": BOXES, "count": np.int32([4]), "places": np.int32([[10, 11, 12, 13]])}


def test_valid_counts(check):
    check("vision.get_valid_counts(x, 0.65)", ([2], [[*BOXES[0, 1:3], SPARE, SPARE]], [[1, 2, -1, -1]]), x=BOXES)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ([[11, 12, 13, -1]], [[3]])),
        ("force_suppress=True", ([[11, 13, -1, -1]], [[2]])),
        ("iou_threshold=0.9, top_k=3", ([[11, 12, 10, -1]], [[3]])),
        ("max_output_size=1", ([[11, -1, -1, -1]], [[1]])),
        ("return_indices=False", [[*BOXES[0, 1:3], SPARE, BOXES[0, 3]]]),
        ("return_indices=False, invalid_to_bottom=True", [[*BOXES[0, 1:], SPARE]]),
    ],
)
def test_suppression(check, options, expected):
    check(f"vision.non_max_suppression(boxes, count, places, {options})", expected, **CANDIDATES)


def test_soft_suppression_lowers_scores(check):
    boxes = BOXES[:, [1, 2, 3, 0]]
    boxes[0, 3, 1] *= np.exp(-(0.8**2) / (2 * 0.25))
    call = "vision.non_max_suppression(boxes, count, places, iou_threshold=1, soft_nms_sigma=0.25)"
    check(call, (boxes, [[11, 12, 13, 10]], [[4]]), **CANDIDATES)


def test_suppression_for_each_class(check):
    operands = {"boxes": BOXES[..., 2:].copy(), "scores": np.float32([[[0.6, 0.9, 0.7, 0.2], [0.8, 0.1, 0.5, 0.05]]])}
    call = 'vision.all_class_non_max_suppression(boxes, scores, R.const(2, "int64"), R.const(0.7), R.const(0.1), {!r})'
    check(call.format("onnx"), ([[0, 0, 1], [0, 0, 3], [0, 1, 0], [0, 1, 2]], [4]), **operands)
    chosen = [[[0, 1], [0, 3], [1, 0], [1, 2], *[[0, 0]] * 4]]
    check(call.format("tensorflow"), (chosen, [[0.9, 0.2, 0.8, 0.5, 0, 0, 0, 0]], [4]), **operands)
