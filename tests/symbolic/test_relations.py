import pytest

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.relations import call_result, contains, contradicts, join, restricted

n, m = ir.Var("n", ir.INT64), ir.Var("m", ir.INT64)


def tensor(*dims, dtype="float32"):
    return ir.TensorType(tuple(ir.IntImm(dim, ir.INT64) if isinstance(dim, int) else dim for dim in dims), dtype)


def ranked(rank, dtype="float32"):
    return ir.TensorType(None, dtype, rank)


def test_a_type_contains_those_that_say_more():
    chain = [ir.ANY, ir.TensorType(), ranked(-1), ranked(2), tensor(n * 2, 4)]
    for i, general in enumerate(chain):
        for j, specific in enumerate(chain):
            assert contains(general, specific) == (i <= j)
            assert not contradicts(general, specific)
    assert contains(tensor(n * 2), tensor(n + n))


def test_function_types_own_their_sizes():
    by_n, by_m = (ir.FuncType((tensor(size),), tensor(size), True) for size in (n, m))
    assert contains(by_n, by_m) and join(by_n, by_m) is by_n
    assert contains(by_n.replace(pure=False), by_n) and not contains(by_n, by_n.replace(pure=False))
    assert contains(by_n.replace(ret=ir.ANY), by_m) and not contains(by_n, by_m.replace(ret=ir.ANY))


def test_symbolic_extents_contradict_only_when_asked():
    assert contradicts(tensor(2), tensor(3)) and contradicts(tensor(2), tensor(2, dtype="int8"))
    assert not contradicts(tensor(n), tensor(n + 1))
    assert contradicts(tensor(n), tensor(n + 1), symbolic=True)
    assert not contradicts(tensor(n), tensor(m), symbolic=True)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (tensor(n, 4), tensor(n, 4), tensor(n, 4)),
        (tensor(n, 4), tensor(m, 4), ranked(2)),
        (tensor(n), tensor(n, dtype="int8"), tensor(n, dtype=None)),
        (tensor(n), tensor(n, n), ranked(-1)),
        (ir.TupleType((tensor(2),)), ir.TupleType((tensor(3),)), ir.TupleType((ranked(1),))),
        (ir.TupleType((tensor(2),)), ir.UNIT, ir.ANY),
        (tensor(2), ir.ShapeType(), ir.ANY),
    ],
)
def test_join(a, b, expected):
    assert ir.same(join(a, b), expected) and contains(expected, a) and contains(expected, b)


def test_a_shape_is_forgotten_where_its_sizes_are_not_visible():
    assert ir.same(restricted(tensor(n, m), {n: n}), ranked(2))
    assert ir.same(restricted(tensor(n * 2, 3), {n: m + 1}), tensor(m * 2 + 2, 3))


def test_a_call_gives_sizes_their_values():
    callee = ir.FuncType((tensor(n, 4),), tensor(n * 4), True)
    assert ir.same(call_result(callee, [ir.Var("x", tensor(3, 4))]), tensor(12))
    assert ir.same(call_result(callee, [ir.Var("x", ranked(2))]), ranked(1))
    with pytest.raises(Mistake, match="argument 1 must be"):
        call_result(callee, [ir.Var("x", tensor(3, 5))])
    with pytest.raises(Mistake, match="takes 1 argument"):
        call_result(callee, [])
