"""Activations, normalisation, attention, losses and rearrangement, against their textbook formulas."""

import math

import ml_dtypes
import numpy as np
import pytest

from tvmscript.errors import RunError


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standard(x, axes):
    x = x.astype("float64")
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


ACTIVATIONS = {
    "relu(x)": lambda x: np.maximum(x, 0),
    "relu6(x)": lambda x: x.clip(0, 6),
    "gelu(x)": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "gelu_tanh(x)": lambda x: x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "silu(x)": lambda x: x / (1 + np.exp(-x)),
    "selu(x)": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "leakyrelu(x, 0.25)": lambda x: np.where(x > 0, x, x / 4),
    "softplus(x, beta=2, threshold=3)": lambda x: np.where(2 * x > 3, x, np.logaddexp(0, 2 * x) / 2),
    "softmax(x, axis=0)": lambda x: softmax(x, 0),
    "log_softmax(x)": lambda x: np.log(softmax(x, -1)),
    "dropout(x)": lambda x: (x, np.ones_like(x)),
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("call", ACTIVATIONS)
def test_activation(check, normal, call, dtype):
    x = normal(3, 20, dtype=dtype) * 5
    x[0, :2] = 100, -100
    check(f"nn.{call}", ACTIVATIONS[call](x.astype("float64")), x=x)


@pytest.mark.parametrize("slopes", [1, 3])
def test_prelu(check, normal, slopes):
    x, alpha = normal(2, 3, 4), normal(slopes)
    check("nn.prelu(x, alpha)", np.where(x > 0, x, x * alpha[:, None]), x=x, alpha=alpha)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32"])
def test_long_rows_far_from_zero_keep_their_precision(check, normal, dtype):
    x, gamma, beta = (normal(2, 4096) * 3 + 40).astype(dtype), normal(4096, dtype=dtype), normal(4096, dtype=dtype)
    check("nn.layer_norm(x, gamma, beta, -1)", standard(x, -1) * gamma + beta, x=x, gamma=gamma, beta=beta)
    exact = x.astype("float64")
    check("nn.rms_norm(x, gamma)", exact / np.sqrt((exact**2).mean(-1, keepdims=True)) * gamma, x=x, gamma=gamma)


def test_layer_norm_over_several_axes_of_a_symbolic_batch(check, normal):
    x, gamma, beta = normal(2, 3, 4, 5), normal(3, 5), normal(3, 5)
    expected = standard(x, (1, 3)) * gamma[:, None] + beta[:, None]
    check("nn.layer_norm(x, gamma, beta, [1, -1])", expected, x=x, gamma=gamma, beta=beta, symbolic={"x": [0, 2]})


def test_group_and_instance_norm(check, normal):
    x, gamma, beta = normal(2, 5, 6), normal(6), normal(6)
    grouped = standard(x.reshape(2, 5, 2, 3), (1, 3)).reshape(x.shape)
    check("nn.group_norm(x, gamma, beta, 2, -1, [1])", grouped * gamma + beta, x=x, gamma=gamma, beta=beta)
    check("nn.instance_norm(x, gamma, beta, 2, [1])", standard(x, 1) * gamma + beta, x=x, gamma=gamma, beta=beta)


def test_batch_norm(check, normal):
    x, gamma, beta, mean, var = normal(4, 5, 3), normal(3), normal(3), normal(3), abs(normal(3))
    operands = {"x": x, "gamma": gamma, "beta": beta, "mean": mean, "var": var}
    trained = standard(x, (0, 1)) * gamma + beta, 0.9 * mean + 0.1 * x.mean((0, 1)), 0.9 * var + 0.1 * x.var((0, 1))
    check("nn.batch_norm(x, gamma, beta, mean, var, axis=-1)", trained, **operands)
    frozen = (x - mean) / np.sqrt(var + 1e-5) * gamma, mean, var
    check("nn.batch_norm(x, gamma, beta, mean, var, 2, center=False, training=False)", frozen, **operands)


ROUTES = pytest.mark.parametrize("symbolic", [{}, {"q": [1]}], ids=["kernel", "library"])


def attend(q, k, v, bias=0, scale=None, visible=True):
    k, v = (operand.repeat(q.shape[2] // operand.shape[2], 2) for operand in (k, v))
    scores = np.einsum("bihd,bjhd->bhij", q, k) * (scale or q.shape[3] ** -0.5) + bias
    return np.einsum("bhij,bjhd->bihd", softmax(np.where(visible, scores, -np.inf), -1), v)


@ROUTES
@pytest.mark.parametrize("mask", [None, "TopLeft", "BottomRight"])
def test_attention(check, normal, symbolic, mask):
    queries, keys = 150, 300
    q, k, v, bias = normal(2, queries, 4, 8), normal(2, keys, 2, 8), normal(2, keys, 1, 6), normal(1, 4, 1, keys)
    diagonal = {None: keys, "TopLeft": 0, "BottomRight": keys - queries}[mask]
    visible = np.tri(queries, keys, diagonal, dtype=bool)
    call = f"nn.attention(q, k, v, bias, scale=T.float32(0.25), causal_mask={mask!r})"
    check(call, attend(q, k, v, bias, 0.25, visible), q=q, k=k, v=v, bias=bias, symbolic=symbolic)


@ROUTES
def test_attention_in_a_sliding_window(check, normal, symbolic):
    q = normal(1, 300, 2, 4)
    expected = attend(q, q, q, visible=np.tri(300, dtype=bool) & ~np.tri(300, k=-3, dtype=bool))
    check('nn.attention(q, q, q, causal_mask="BottomRight", window_size=3)', expected, q=q, symbolic=symbolic)


def test_attention_within_sequences(check, normal):
    x, starts, longest = normal(1, 7, 2, 4), np.int32([0, 3, 7]), np.int32([4])
    sequence = np.arange(7) >= 3
    expected = attend(x, x, x, visible=sequence[:, None] == sequence)
    check("nn.attention_var_len(x, x, x, starts, longest)", expected, x=x, starts=starts, longest=longest)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_nll_loss_and_its_gradient(check, normal, reduction):
    x, weights, targets = normal(2, 4, 3), abs(normal(4)), np.array([[0, 3, -100], [2, 2, 1]])
    factors = -1 * (targets[:, None] == np.arange(4)[:, None]) * weights[:, None]
    factors /= -factors.sum() if reduction == "mean" else 1
    operands = {"x": x, "targets": targets, "weights": weights}
    loss = (factors * x).sum(1 if reduction == "none" else None)
    check(f"nn.nll_loss(x, targets, weights, {reduction!r})", loss, **operands)
    grad = normal(*np.shape(loss))
    expected = factors * (grad[:, None] if reduction == "none" else grad)
    check(f"grad.nll_loss_backward(grad, x, targets, weights, {reduction!r})", expected, grad=grad, **operands)


def test_a_target_that_is_no_class_is_an_error(run, normal):
    with pytest.raises(RunError, match=r"index \[1, 7\] is out of range"):
        run("nn.nll_loss(x, targets)", x=normal(2, 4), targets=np.array([1, 7]))


def test_cross_entropy(check, normal):
    x, labels = normal(3, 4), normal(3, 4)
    check("nn.cross_entropy_with_logits(x, labels)", -(x * labels).sum() / 3, x=x, labels=labels)


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_pad_from_the_data_even_past_its_length(check, normal, mode, numpy_mode):
    x = normal(3, 1, 4)
    check(f"nn.pad(x, [1, 7, 2, 0, 0, 0], {mode!r})", np.pad(x, [(1, 7), (2, 0), (0, 0)], numpy_mode), x=x)


def test_pad_with_a_constant(check):
    x = np.arange(6, dtype="int8").reshape(2, 3)
    check("nn.pad(x, [1, 0, -1, 2], pad_value=-3)", np.pad(x[:, 1:], [(1, 0), (0, 2)], constant_values=-3), x=x)


def test_rearrangements(check, normal):
    x = normal(2, 8, 3, 5)
    shuffled = x.reshape(2, 2, 2, 2, 3, 5).transpose(0, 1, 4, 2, 5, 3).reshape(2, 2, 6, 10)
    check("nn.pixel_shuffle(x, 2)", shuffled, x=x)
    check("nn.batch_flatten(x)", x.reshape(2, -1), x=x)


@pytest.mark.parametrize("marker", ["no_grad", "start_checkpoint", "end_checkpoint"])
def test_gradient_markers_change_nothing(check, normal, marker):
    x = normal(3)
    check(f"grad.{marker}(x)", x, x=x)


def test_take_backward_adds_up_repeated_indices(check, normal):
    grad, indices = normal(2, 3), np.array([1, 3, 1])
    check(
        "grad.take_backward(grad, x, indices, 1)", grad @ np.eye(4)[indices], grad=grad, x=normal(2, 4), indices=indices
    )


@pytest.mark.parametrize(
    ("call", "shape", "message"),
    [
        ("nn.conv1d(x, y)", (2, 3, 1), "`data` has 5 channels, but `weight` takes 3"),
        ("nn.prelu(x, y)", (7,), "must have extent 5, got 7"),
        ("nn.instance_norm(x, y, y, 1, [2])", (7,), "must have extent 5, got 7"),
        ("nn.cross_entropy_with_logits(x, y)", (2, 7, 4), "must have extent 5, got 7"),
    ],
)
def test_sizes_that_prove_wrong_only_when_running(run, normal, call, shape, message):
    with pytest.raises(RunError, match=message):
        run(call, x=normal(2, 5, 4), y=normal(*shape), symbolic={"x": [1]})


def test_softplus_neither_overflows_nor_loses_small_values(run):
    x = np.float32([-30, 200])
    np.testing.assert_allclose(run("nn.softplus(x, threshold=1000)", x=x), np.logaddexp(0, x), 1e-5)
