import ml_dtypes
import numpy as np
import pytest
from operators.oracle import SHAPES, assert_computes, evaluate

from tvmscript.errors import RunError, ScriptError

rng = np.random.default_rng(0)
x = rng.standard_normal((2, 3, 4)).astype("float32")
w = rng.standard_normal((4, 5)).astype("float32")
v = rng.standard_normal(4).astype("float32")
ints = rng.integers(-9, 9, (2, 3, 4)).astype("int8")
ties = np.array([3, 1, 3, 2, 1, 3], "int32")
long = rng.standard_normal((3, 100)).astype("float32")
holes = np.array([1, np.nan, 3, -2], "float32")
empty = np.zeros((0, 3), "float32")
rows, columns = np.array([1, 0, 1]), np.array([2, -1, 2])
wild = np.array([-5, 1, 4])
picks = rng.integers(0, 3, (2, 3, 4))
points = np.array([[1, 2], [0, 0]])
scales = np.array([0.01, 0.5, 0.25, 1], "float32")
ARRAYS = {name: value for name, value in list(globals().items()) if isinstance(value, np.ndarray)}


def changed(array, index, values, combine=None):
    result = array.copy()
    if combine:
        combine.at(result, index, values)
    else:
        result[index] = values
    return result


def single(array):
    return np.asarray(array, "float32")


ALONG_1 = (np.arange(2)[:, None, None], picks, np.arange(4))
# These do not depend on how much is known of the shapes.
GENERAL = {
    "R.add(x, v)": x + v,
    "R.matmul(x, w)": x @ w,
    "R.matmul(v, w)": v @ w,
    "R.matmul(ints, R.permute_dims(ints, [0, 2, 1]), 'int32')": ints.astype("int32") @ ints.transpose(0, 2, 1),
    "R.linear(x, R.permute_dims(w))": x @ w,
    "R.outer(v, v)": np.outer(v, v),
    'R.einsum((x, w), "...j,jk")': x @ w,
    'R.einsum((x, x), "abc,abc->b")': (x * x).sum((0, 2)),
    'R.einsum((w, w), "ji,jk")': w.T @ w,
    'R.einsum((x, v), "abc,c->cba")': (x * v).T,
    "R.permute_dims(x, [1, -1, 0])": x.transpose(1, 2, 0),
    "R.flatten(x)": x.ravel(),
    "R.expand_dims(x, [0, -1])": x[None, ..., None],
    "R.squeeze(R.expand_dims(x, 1), 1)": x,
    "R.broadcast_to(v, (3, 4))": np.stack([v] * 3),
    "R.flip(x, -2)": x[:, ::-1],
    "R.sum(x, [0, -1])": x.sum((0, 2)),
    "R.mean(x, 1, keepdims=True)": x.mean(1, keepdims=True),
    "R.std(x)": x.std(),
    "R.argmax(x, 1)": x.argmax(1),
    "R.cumprod(x, 0, exclusive=True)": np.stack([np.ones_like(x[0]), x[0]]),
    "R.scatter_elements(x, picks, x, 1)": changed(x, ALONG_1, x),
    "R.cumsum(x)": x.cumsum(),
    "R.ones_like(x, 'int8')": np.ones(x.shape, "int8"),
    "R.tril(x, 1)": np.tril(x, 1),
    "R.one_hot(rows, 5, -1, 2, axis=0)": np.array([[-1, 5, -1], [5, -1, 5]]),
    "R.strided_slice(x, [2, 1], [1, -2], [99, 3], [2, 1])": x[:, -2:, 1::2],
    "R.strided_slice(x, [-1], [-1], [-99], [-3])": x[..., ::-3],
    "R.split(x, 2, axis=1)": (x[:, :2], x[:, 2:]),
    "R.split(x, [1, 9], axis=-1)": (x[..., :1], x[..., 1:], x[..., :0]),
    "R.concat((x, x), 1)": np.concatenate((x, x), 1),
    "R.concat((x,) * 9, -1)": np.concatenate((x,) * 9, -1),
    "R.concat((R.strided_slice(x, [2], [9], [9]), x, -x), 2)": np.concatenate((x, -x), 2),
    "R.stack((v, v), -1)": np.stack((v, v), -1),
    "R.repeat(x, 2, 1)": x.repeat(2, 1),
    "R.tile(v, [2, 3])": np.tile(v, (2, 3)),
    "R.take(x, rows, 1)": x[:, rows],
    "R.gather_elements(x, picks, 1)": x[ALONG_1],
    "R.index_tensor(x, (rows, columns))": x[rows, columns],
    "R.sort(x, 1, descending=True)": -np.sort(-x, 1),
    "R.layout_transform(v, T.index_map(lambda i: (i // 3, i % 3)), T.float32(9))": single([v[:3], [v[3], 9, 9]]),
}
STATIC = {
    "R.matmul(ints, R.astype(v, 'int8'))": ints @ v.astype("int8"),
    "R.matmul(R.astype(x, 'float16'), R.astype(w, 'float16'), 'float32')": single(x.astype("e")) @ w.astype("e"),
    "R.reshape(x, (0, -1, 2))": x.reshape(2, 6, 2),
    "R.reshape(empty, (3, -1))": empty.reshape(3, 0),
    "R.squeeze(x, [0])": x,
    "R.sum(x, [])": x,
    "R.sum(empty, 0)": np.zeros(3, "float32"),
    "R.sum(ints)": ints.sum(dtype="int8"),
    "R.prod(x, 0)": x.prod(0),
    "R.max(holes)": single(np.nan),
    "R.min(ints, -1)": ints.min(-1),
    "R.max(R.greater(x, 1), 0)": (x > 1).any(0),
    "R.mean(ints, -1)": ints.mean(-1).astype("int8"),
    "R.variance(x, [1, 2], True)": x.var((1, 2), keepdims=True),
    "R.argmin(R.stack((v, holes, holes)), 0)": np.stack((v, holes, holes)).argmin(0),
    "R.cumsum(empty)": single([]),
    "R.argmin(ties, None, True)": np.array([1]),
    "R.cumsum(ints, 1, 'int32', exclusive=True)": ints.cumsum(1, "int32") - ints,
    "R.cumprod(ties, exclusive=True)": np.array([1, 3, 3, 9, 18, 18], "int32"),
    "R.collapse_sum_to(x, (3, 1))": x.sum((0, 2))[:, None],
    "R.collapse_sum_like(x, v)": x.sum((0, 1)),
    "R.zeros((2, 3), 'bool')": np.zeros((2, 3), bool),
    "R.ones((), 'float16')": np.ones((), "float16"),
    "R.zeros_like(x)": np.zeros_like(x),
    "R.full((2,), R.const(2.5), 'int32')": np.full(2, 2, "int32"),
    "R.full_like(x, R.const(7))": np.full_like(x, 7),
    "R.eye(3, k=-1)": single(np.eye(3, k=-1)),
    "R.eye_like(w, 1, 'int64')": np.eye(4, 5, 1, int),
    "R.triu(w)": np.triu(w),
    "R.arange(5)": np.arange(5),
    "R.arange(10, 0, -2)": np.arange(10, 0, -2),
    "R.arange(3, 1)": np.arange(3, 1),
    "R.arange(0, 1, 0.3)": single(np.arange(0, 1, 0.3)),
    "R.hamming_window(5, False, 0.54, 0.46, 'float32')": single(np.hamming(5)),
    "R.hamming_window(4, True, 0.54, 0.46, 'float64')": np.hamming(5)[:4],
    "R.hamming_window(1, False, 0.54, 0.46, 'float32')": single([1]),
    "R.strided_slice(v, [0], [3], [1])": v[3:1],
    "R.strided_slice(v, [0], [3], [-1], [-2], assume_inbound=True)": v[::-2],
    "R.dynamic_strided_slice(x, rows, wild, columns)": x[1:-5:2, 0:1:-1, 1:4:2],
    "R.slice_scatter(v, R.const([8.0, 9.0]), 1, 4, 2)": single([v[0], 8, v[2], 9]),
    "R.repeat(x, 2)": x.repeat(2),
    "R.meshgrid((rows, R.arange(2)), 'xy')": tuple(np.meshgrid(rows, np.arange(2))),
    "R.take(x, 1, axis=-1)": x[..., 1],
    "R.take(v, wild, mode='clip')": v[[0, 1, 3]],
    "R.take(v, wild, mode='wrap')": v[[3, 1, 0]],
    "R.take(w, wild, 0, 'nan')": single([[np.nan] * 5, w[1], [np.nan] * 5]),
    "R.gather_nd(x, points)": np.stack([x[1, 2], x[0, 0]]),
    "R.gather_nd(x, points, batch_dims=1)": single([x[0, 1, 2], x[1, 0, 0]]),
    "R.reverse_sequence(x, R.const([2, 3]))": np.stack([x[0, [1, 0, 2]], x[1, ::-1]]),
    "R.scatter_elements(x, picks, x, 1, 'add')": changed(x, ALONG_1, x, np.add),
    "R.scatter_elements(v, R.const([-1, 3]), R.const([1.0, 2.0]), 0, 'mean')": changed(v, 3, (v[3] + 3) / 3),
    "R.scatter_nd(x, points, R.stack((v, v)))": changed(x, ([1, 0], [2, 0]), v),
    "R.index_put(x, (rows, columns), v, True)": changed(x, (rows, columns), v, np.add),
    "R.sort(holes)": np.sort(holes),
    "R.argsort(ties, descending=True)": np.array([0, 2, 5, 3, 1, 4], "int32"),
    "R.topk(long, 3, dtype='int64')": (-np.sort(-long)[:, :3], np.argsort(-long)[:, :3]),
    "R.topk(long, 2, 0, 'values', largest=False)": np.sort(long, 0)[:2],
    "R.topk(R.tile(ties, 5), 2, ret_type='indices')": np.array([0, 2], "int32"),
    "R.median(ties)": np.int32(2),
    "R.median(x, 1)": (np.median(x, 1), x.argsort(1)[:, 1]),
    "R.median(x, [0, 2], True)": np.sort(x.transpose(1, 0, 2).reshape(3, 8))[None, :, 3:4],
    "R.bucketize(ties, R.const([1, 3]), True, right=True)": np.array([2, 1, 2, 1, 1, 2], "int32"),
    "R.unique(ties)": np.unique(ties),
    "R.unique(ties, False, True, True, True)": (ties[[0, 1, 3]], [0, 1, 3], [0, 1, 0, 2, 1, 0], [3, 2, 1]),
    "R.nonzero(picks)": np.stack(picks.nonzero()),
    "R.multinomial_from_uniform(R.const([[0.25, 0, 0.75]]), R.const([[0.1], [0.25], [1]]), R.const([[0]] * 3))": [
        [0],
        [2],
        [2],
    ],
    "R.layout_transform(w, T.index_map(lambda i, j: (j * 4 + (3 - i),)))": w[::-1].T.ravel(),
    "R.quantize(x, scales, R.const(3, 'int8'))": np.clip(np.rint(x / scales) + 3, -128, 127).astype("int8"),
    "R.dequantize(ints, scales, R.const(3, 'int8'))": single(ints - 3) * scales,
}


@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize("expression", GENERAL)
def test_with_shapes_known_to_any_degree(expression, shapes):
    assert_computes(expression, GENERAL[expression], ARRAYS, shapes)


@pytest.mark.parametrize("expression", STATIC)
def test_with_static_shapes(expression):
    assert_computes(expression, STATIC[expression], ARRAYS)


@pytest.mark.parametrize(("dtype", "count"), [("float16", 4000), ("float32", 3_000_000)])
def test_a_long_mean_keeps_its_precision(dtype, count):
    assert_computes("R.mean(x)", np.array(1.1, dtype), {"x": np.full(count, 1.1, dtype)})


@pytest.mark.parametrize(
    "expression",
    [
        "R.take(v, columns)",
        "R.take(v, 4)",
        "R.take(ints, wild, 0, 'nan')",
        "R.gather_elements(x, picks, 0)",
        "R.gather_elements(R.ones_like(x), picks, 0)",
        "R.gather_nd(x, columns)",
        "R.index_tensor(x, (wild,))",
        "R.index_put(v, (wild,), R.const(0.0))",
        "R.scatter_elements(x, picks, x, 0)",
        "R.scatter_nd(x, columns, R.const(0.0))",
        "R.reverse_sequence(x, R.const([2, 4]))",
        "R.strided_slice(v, [0], [2], [5], assume_inbound=True)",
    ],
)
def test_an_index_outside_the_tensor_is_an_error(expression):
    with pytest.raises(RunError, match="out of range"):
        evaluate(expression, ARRAYS)


@pytest.mark.parametrize("expression", ["R.quantize(R.const(1.0), v, v)", "R.dequantize(x, x, R.const(0))"])
def test_a_scale_that_goes_along_no_single_axis_is_an_error(expression):
    with pytest.raises(ScriptError, match="must be single"):
        evaluate(expression, {"x": np.ones((3, 3), "float32"), "v": np.ones(3, "float32")})


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int32", "uint32", "int8"])
def test_long_rows_sort_stably_in_both_directions(dtype):
    special = [np.nan, -np.nan, -0.0, np.inf, -np.inf] if "float" in dtype else []
    x = np.random.default_rng(1).choice([*special, *range(-5, 5)], (300, 2)).astype(dtype)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    for descending, keys in ((False, ranks), (True, -ranks)):
        assert_computes(f"R.argsort(x, 0, {descending}, 'int64')", keys.argsort(0, kind="stable"), {"x": x})


@pytest.mark.parametrize(("name", "reference"), [("mod", np.fmod), ("floor_mod", np.mod)])
def test_remainders_of_floats_are_exact(name, reference):
    random = np.random.default_rng(2)
    x, y = single(random.standard_normal((2, 5000)) * 10.0 ** random.integers(-9, 9, (2, 5000)))
    np.testing.assert_array_equal(evaluate(f"R.{name}(x, y)", {"x": x, "y": y})[0], reference(x, y))


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn"])
def test_extremes_of_floats_without_infinities(dtype):
    x = np.random.default_rng(3).choice([0.5, 1, 2, 4], (3, 200)).astype(getattr(ml_dtypes, dtype))
    assert_computes("(R.max(x, [1]), R.min(x, [0]), R.argmax(x, 0))", (x.max(1), x.min(0), x.argmax(0)), {"x": x})
