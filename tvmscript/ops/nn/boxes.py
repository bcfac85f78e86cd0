"""Decoding the boxes of an object detector, and choosing among them by non-maximum suppression."""

from collections.abc import Sequence
from typing import Annotated, Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.arrays import wide
from tvmscript.ops.checks import require_choice, require_dtype, require_multiple, require_shape
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Attribute, Flag, Float, Int, Tensor, Text
from tvmscript.ops.shapes import ONE, shaped
from tvmscript.ops.values import as_float, as_sequence, as_size

Floats = Annotated[tuple[float, ...], Attribute(lambda value: tuple([as_float(item) for item in as_sequence(value)]))]
_UNKNOWN = (None, None, None)


@operator("vision.multibox_transform_loc")
def multibox_transform_loc(
    cls_pred: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    clip: Flag = False,
    threshold: Float = 0.0,
    variances: Floats = (1.0, 1.0, 1.0, 1.0),
    keep_background: Flag = True,
    apply_softmax: Flag = True,
) -> ir.Type:
    """Boxes (top, left, bottom, right) from anchors and predicted offsets, and the scores of each class."""
    if len(variances) != 4:
        raise Mistake(f"`variances` must have 4 numbers, got {len(variances)}")
    dims = require_shape(cls_pred, "cls_pred", _UNKNOWN)
    batch, _, anchors = dims or _UNKNOWN
    if offsets := require_shape(loc_pred, "loc_pred", (batch, anchors and anchors * 4)):
        require_multiple(offsets[1], "the number of offsets", 4, "that of a box")
    require_shape(anchor, "anchor", (1, anchors, 4))
    require_dtype(loc_pred, "loc_pred", cls_pred.dtype)
    require_dtype(anchor, "anchor", cls_pred.dtype)
    return ir.TupleType((shaped(cls_pred, dims and (dims[0], dims[2], as_size(4)), 3), shaped(cls_pred, dims, 3)))


@multibox_transform_loc.in_library
def _decode(
    np: Any,
    cls_pred: Any,
    loc_pred: Any,
    anchor: Any,
    clip: bool,
    threshold: float,
    variances: Sequence[float],
    keep_background: bool,
    apply_softmax: bool,
) -> tuple[Any, Any]:
    scores, anchor = wide(np, cls_pred), wide(np, anchor)
    offsets = wide(np, loc_pred).reshape(len(scores), scores.shape[2], 4) * np.array(variances, scores.dtype)
    sides = anchor[..., 2:] - anchor[..., :2]
    centres = (anchor[..., :2] + anchor[..., 2:]) / 2 + offsets[..., :2] * sides
    reach = np.exp(offsets[..., 2:]) * sides / 2
    # Anchors and offsets put x first, and the result y.
    boxes = np.concatenate([(centres - reach)[..., ::-1], (centres + reach)[..., ::-1]], -1)
    if apply_softmax:
        scores = np.exp(scores - scores.max(1, keepdims=True))
        scores /= scores.sum(1, keepdims=True)
    scores = scores * (scores >= threshold)
    if not keep_background:
        scores[:, :1] = 0
    return boxes.clip(0, 1) if clip else boxes, scores


def _check_columns(dims: Sequence[ir.Expr] | None, id_index: int, score_index: int, coord_start: int | None) -> None:
    if dims and isinstance(dims[2], ir.IntImm):
        ranges = {"id_index": (id_index, -1, 1), "score_index": (score_index, 0, 1), "coord_start": (coord_start, 0, 4)}
        for name, (column, least, width) in ranges.items():
            if column is not None and not least <= column <= dims[2].value - width:
                raise Mistake(f"`{name}`, {column}, is out of range for boxes of {dims[2].value} numbers")


@operator("vision.get_valid_counts")
def get_valid_counts(data: Tensor, score_threshold: Float = 0.0, id_index: Int = 0, score_index: Int = 1) -> ir.Type:
    """How many boxes score above a threshold, those boxes followed by rows of -1, and where they were."""
    dims = require_shape(data, "data", _UNKNOWN)
    _check_columns(dims, id_index, score_index, None)
    counts, places = shaped(data, dims and dims[:1], 1, "int32"), shaped(data, dims and dims[:2], 2, "int32")
    return ir.TupleType((counts, shaped(data, dims, 3), places))


@get_valid_counts.in_library
def _valid_boxes(np: Any, data: Any, score_threshold: float, id_index: int, score_index: int) -> tuple[Any, ...]:
    is_valid = data[..., score_index] > score_threshold
    if id_index >= 0:
        is_valid &= data[..., id_index] >= 0
    places = np.argsort(~is_valid, 1, kind="stable")
    boxes = np.take_along_axis(data, places[..., None], 1)
    is_spare = ~np.take_along_axis(is_valid, places, 1)
    boxes[is_spare] = places[is_spare] = -1
    return is_valid.sum(1), boxes, places


def _survivors(
    np: Any,
    corners: Any,
    scores: Any,
    classes: Any,
    limit: int,
    least_score: float,
    iou_threshold: float,
    sigma: float = 0.0,
) -> list[int]:
    """Picks the best box again and again; each removes those of its class that it overlaps by `iou_threshold`.

    A positive `sigma` also lowers, in place, the `scores` of those that it overlaps by less.
    """
    low, high = np.minimum(corners[:, :2], corners[:, 2:]).T, np.maximum(corners[:, :2], corners[:, 2:]).T
    areas = (high[0] - low[0]) * (high[1] - low[1])
    picked: list[int] = []
    waiting = np.flatnonzero(scores > least_score)
    while waiting.size and len(picked) < limit:
        best = waiting[scores[waiting].argmax()]
        picked.append(best)
        sides = np.minimum(high[:, waiting], high[:, best, None]) - np.maximum(low[:, waiting], low[:, best, None])
        shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
        union = areas[waiting] + areas[best] - shared
        overlap = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
        competes = True if classes is None else classes[waiting] == classes[best]
        is_removed = (competes & (overlap >= iou_threshold)) | (waiting == best)
        if sigma > 0:
            scores[waiting] *= np.exp(-0.5 / sigma * overlap * overlap * (competes & ~is_removed))
            is_removed |= scores[waiting] <= least_score
        waiting = waiting[~is_removed]
    return picked


@operator("vision.non_max_suppression")
def non_max_suppression(
    data: Tensor,
    valid_count: Tensor,
    indices: Tensor,
    max_output_size: Int = -1,
    iou_threshold: Float = 0.5,
    force_suppress: Flag = False,
    top_k: Int = -1,
    coord_start: Int = 2,
    score_index: Int = 1,
    id_index: Int = 0,
    return_indices: Flag = True,
    invalid_to_bottom: Flag = False,
    soft_nms_sigma: Float = 0.0,
    score_threshold: Float = 0.0,
) -> ir.Type:
    """The boxes from `get_valid_counts` that no better box overlaps, or their indices and their number."""
    dims = require_shape(data, "data", _UNKNOWN)
    for name, operand, ndim in (("valid_count", valid_count, 1), ("indices", indices, 2)):
        require_shape(operand, name, (dims or _UNKNOWN)[:ndim])
        require_dtype(operand, name, "int32")
    _check_columns(dims, id_index, score_index, coord_start)
    boxes = shaped(data, dims, 3)
    if not return_indices:
        return boxes
    chosen = shaped(data, dims and dims[:2], 2, "int32"), shaped(data, dims and (dims[0], ONE), 2, "int32")
    return ir.TupleType((boxes, *chosen) if soft_nms_sigma > 0 else chosen)


@non_max_suppression.in_library
def _suppress(
    np: Any,
    data: Any,
    valid_count: Any,
    indices: Any,
    max_output_size: int,
    iou_threshold: float,
    force_suppress: bool,
    top_k: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    return_indices: bool,
    invalid_to_bottom: bool,
    soft_nms_sigma: float,
    score_threshold: float,
) -> Any:
    data, is_soft = wide(np, data), soft_nms_sigma > 0
    boxes, chosen = np.full_like(data, -1), np.full(data.shape[:2], -1)
    counts = np.zeros((len(data), 1), int)
    for image, valid in enumerate(valid_count.tolist()):
        if valid > data.shape[1]:
            raise Mistake(f"`valid_count` is {valid} for image {image}, which has {data.shape[1]} boxes")
        order = np.argsort(-data[image, : max(valid, 0), score_index], kind="stable")[: top_k if top_k > 0 else None]
        ranked = data[image, order]
        kept = _survivors(
            np,
            ranked[:, coord_start : coord_start + 4],
            ranked[:, score_index],
            None if force_suppress or id_index < 0 else ranked[:, id_index],
            max_output_size if max_output_size > 0 else len(order),
            score_threshold if is_soft else 0,
            iou_threshold,
            soft_nms_sigma,
        )
        counts[image] = len(kept)
        chosen[image, : len(kept)] = indices[image, order[kept]]
        boxes[image, slice(len(kept)) if is_soft or invalid_to_bottom else kept] = ranked[kept]
    if not return_indices:
        return boxes
    return (boxes, chosen, counts) if is_soft else (chosen, counts)


@operator("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    output_format: Text = "onnx",
) -> ir.Type:
    """Non-maximum suppression for each class apart, with results laid out as in ONNX or in TensorFlow."""
    corners, scored = require_shape(boxes, "boxes", _UNKNOWN), require_shape(scores, "scores", _UNKNOWN)
    sizes = (corners[0], scored[1], corners[1]) if corners and scored else None
    if output_format == "onnx":
        rows = shaped(boxes, sizes and (sizes[0] * sizes[1] * sizes[2], as_size(3)), 2, "int64")
        return ir.TupleType((rows, shaped(boxes, (ONE,), 1, "int64")))
    slots = sizes and (sizes[0], sizes[1] * sizes[2])
    rows = shaped(boxes, slots and (*slots, as_size(2)), 3, "int64")
    return ir.TupleType((rows, shaped(boxes, slots, 2, "float32"), shaped(boxes, slots and slots[:1], 1, "int64")))


@all_class_non_max_suppression.in_library
def _suppress_each_class(
    np: Any, boxes: Any, scores: Any, limit: Any, iou_threshold: Any, score_threshold: Any, output_format: str
) -> tuple[Any, ...]:
    require_choice("output_format", output_format, ("onnx", "tensorflow"))
    batch, classes, count = scores.shape
    if boxes.shape != (batch, count, 4):
        raise Mistake(f"`boxes` must have shape {(batch, count, 4)} to match `scores`, got {boxes.shape}")
    boxes, scores = wide(np, boxes), wide(np, scores)
    # TVM selects nothing unless the threshold of overlap is positive.
    options = limit.item() if iou_threshold.item() > 0 else 0, score_threshold.item(), iou_threshold.item()
    found = [
        (image, kind, box)
        for image, kind in np.ndindex(batch, classes)
        for box in _survivors(np, boxes[image], scores[image, kind], None, *options)
    ]
    rows = np.array(found, np.int64).reshape(-1, 3)
    if output_format == "onnx":
        return rows, np.array([len(rows)])
    totals = np.bincount(rows[:, 0], minlength=batch)
    is_filled = np.arange(classes * count) < totals[:, None]
    selected, selected_scores = np.zeros((*is_filled.shape, 2), np.int64), np.zeros(is_filled.shape)
    selected[is_filled], selected_scores[is_filled] = rows[:, 1:], scores[tuple(rows.T)]
    return selected, selected_scores, totals
