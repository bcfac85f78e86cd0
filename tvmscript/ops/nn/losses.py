"""Loss functions, and the gradient of the negative log likelihood."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, cast, constant, if_then_else
from tvmscript.ops.arrays import accumulator, widened
from tvmscript.ops.checks import require_choice, require_integers, require_rank, require_shape
from tvmscript.ops.kernels import Array, like, reduced
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Int, OptionalTensor, Tensor, Text
from tvmscript.ops.shapes import common_dtype, common_vdevice
from tvmscript.symbolic import provably_equal

_REDUCTIONS = ("none", "sum", "mean")


def _total(array: Array, name: str) -> ir.Expr:
    return reduced(ir.Add, (), array.shape, lambda _, at: array[at], name)[()]


@operator("nn.cross_entropy_with_logits")
def cross_entropy(predictions: Tensor, labels: Tensor) -> ir.Type:
    """Minus the sum of the products of log probabilities and labels, averaged over the batch."""
    if predictions.ndim >= 0:
        require_shape(labels, "labels", predictions.dims or [None] * predictions.ndim)
    return ir.TensorType((), common_dtype(predictions, labels), 0, common_vdevice(predictions, labels))


@cross_entropy.lowering
def _cross_entropy(out: Any, predictions: Array, labels: Array) -> Any:
    if not all(map(provably_equal, predictions.shape, labels.shape)):
        return NotImplemented
    predictions, labels = widened(predictions), widened(labels)
    loss = -_total(Array(predictions.shape, lambda *at: predictions[at] * labels[at]), "total")
    return Array((), lambda: binary(ir.Div, loss, predictions.shape[0]) if predictions.ndim > 1 else loss)


def _class_axis(ndim: int) -> int:
    """Predictions are indexed by sample, class, then any further axes; a single one by class alone."""
    return min(1, ndim - 1)


@operator("nn.nll_loss")
def nll_loss(
    predictions: Tensor,
    targets: Tensor,
    weights: OptionalTensor = None,
    reduction: Text = "mean",
    ignore_index: Int = -100,
) -> ir.Type:
    """Minus the weighted prediction for each target class, with their sum or weighted mean if asked."""
    require_choice("reduction", reduction, _REDUCTIONS)
    require_integers(targets, "targets")
    if predictions.ndim == 0:
        raise Mistake("`predictions` must have a dimension of classes")
    samples = classes = None
    if predictions.dims:
        axis = _class_axis(predictions.ndim)
        samples, classes = predictions.dims[:axis] + predictions.dims[axis + 1 :], predictions.dims[axis]
        require_shape(targets, "targets", samples)
    elif predictions.ndim > 2 or (predictions.ndim > 0 and targets.ndim > 1):
        require_rank(targets, "targets", predictions.ndim - 1)
    if weights is not None:
        require_shape(weights, "weights", [classes])
    factors = predictions, weights or predictions
    dtype, vdevice = common_dtype(*factors), common_vdevice(*factors)
    if reduction == "none":
        return ir.TensorType(samples, dtype, max(predictions.ndim - 1, -1), vdevice)
    return ir.TensorType((), dtype, 0, vdevice)


def _fit_together(predictions: Array, targets: Array, weights: Array | None) -> bool:
    """Whether the sizes provably agree. If not, the call is checked with the real ones."""
    sizes = list(predictions.shape)
    classes = sizes.pop(_class_axis(predictions.ndim))
    return all(map(provably_equal, [*sizes, classes], [*targets.shape, *(weights.shape if weights else ())]))


def _weighted(
    predictions: Array, targets: Array, weights: Array | None, ignore_index: int, factor: Any = None
) -> Array:
    """For each sample, the weight of its target times `factor(sample, target)`; 0 if the target is ignored."""
    ty = accumulator(predictions.ty)

    def element(*at: ir.Expr) -> ir.Expr:
        target = cast(targets[at], ir.INT64)
        weight = constant(1, ty) if weights is None else cast(weights[target], ty)
        value = weight * cast(factor(at, target), ty) if factor else weight
        return if_then_else(binary(ir.NE, target, ignore_index), value, constant(0, ty))

    return Array(targets.shape, element)


@nll_loss.lowering
def _nll_loss(
    out: Any, predictions: Array, targets: Array, weights: Array | None, reduction: str, ignore_index: int
) -> Any:
    if not _fit_together(predictions, targets, weights):
        return NotImplemented

    def loss(at: Sequence[ir.Expr], target: ir.Expr) -> ir.Expr:
        return -predictions[[*at[:1], target, *at[1:]]]

    losses = _weighted(predictions, targets, weights, ignore_index, loss)
    if reduction == "none":
        return losses
    total = _total(losses, "total")
    if reduction == "mean":
        total = binary(ir.Div, total, _total(_weighted(predictions, targets, weights, ignore_index), "weight"))
    return Array((), lambda: total)


@operator("grad.nll_loss_backward")
def nll_loss_backward(
    output_grad: Tensor,
    predictions: Tensor,
    targets: Tensor,
    weights: OptionalTensor = None,
    reduction: Text = "mean",
    ignore_index: Int = -100,
) -> ir.Type:
    """The gradient of `nll_loss` with respect to the predictions."""
    return predictions


@nll_loss_backward.lowering
def _nll_loss_backward(
    out: Any,
    output_grad: Array,
    predictions: Array,
    targets: Array,
    weights: Array | None,
    reduction: str,
    ignore_index: int,
) -> Array:
    require_choice("reduction", reduction, _REDUCTIONS)
    require_rank(ir.TensorType(targets.shape), "targets", predictions.ndim - 1)
    axis = _class_axis(predictions.ndim)
    shares = _weighted(predictions, targets, weights, ignore_index, lambda at, _: -output_grad.broadcast(at))
    weight = _total(_weighted(predictions, targets, weights, ignore_index), "weight")

    def element(*at: ir.Expr) -> ir.Expr:
        sample = at[:axis] + at[axis + 1 :]
        share = binary(ir.Div, shares[sample], weight) if reduction == "mean" else shares[sample]
        return if_then_else(binary(ir.EQ, cast(targets[sample], ir.INT64), at[axis]), share, like(0, share))

    return Array(predictions.shape, element)
