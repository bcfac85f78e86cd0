"""Seeded builders of random, well-formed IR, with odd names, strings and floats."""

import keyword
import struct

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import integer_range
from tvmscript.nodes.layouts import row_major, scalar_buffer
from tvmscript.ops import find_operator

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)

AWKWARD = ["T", "R", "I", "cls", "Module", "range", "metadata", "x", "x", "x_1", "", "1st", "a.b", "größe", "ﬁ", "_"]
names = st.sampled_from(AWKWARD + keyword.kwlist[:12]) | st.text(max_size=3)
texts = st.text(max_size=6) | st.sampled_from(['a"b', "a\\", "two\nlines", "\x01\x02\x03", "inf", "µs", "\ud800"])
INTEGERS = [ir.prim_type(name) for name in ("int8", "uint8", "int32", "uint32", "int64", "uint64")]
FLOATS = [ir.prim_type(name) for name in ("float16", "float32", "float64")]
NUMBERS = INTEGERS + FLOATS
ARITHMETIC = [ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Mod, ir.FloorDiv, ir.FloorMod, ir.Min, ir.Max]
BITWISE = [ir.BitwiseAnd, ir.BitwiseOr, ir.BitwiseXor, ir.LShift, ir.RShift]
COMPARISONS = [ir.EQ, ir.NE, ir.LT, ir.LE, ir.GT, ir.GE]
plain_data = st.recursive(
    st.booleans() | st.integers(-(2**40), 2**40) | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2).map(tuple) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
attributes = st.none() | st.dictionaries(texts, plain_data, min_size=1, max_size=2)


class Kernels:
    """Draws TensorIR. `scalars` and `buffers` are what is in scope."""

    def __init__(self, draw, s_tir=True):
        self.draw = draw
        self.s_tir = s_tir
        self.scalars = []
        self.buffers = []

    def pick(self, options):
        return self.draw(st.sampled_from(list(options)))

    def var(self, ty):
        return ir.Var(self.draw(names), ty)

    def literal(self, ty):
        if ty.kind == "float":
            return ir.FloatImm(self.draw(st.sampled_from([0.0, 1.0]) | st.floats(width=ty.bits)), ty)
        return ir.IntImm(self.draw(st.integers(0, 1) | st.integers(*integer_range(ty))), ty)

    def expr(self, ty, depth=3):
        def part(of=ty):
            return self.expr(of, depth - 1)

        in_scope = [var for var in self.scalars if var.ty is ty]
        choices = [lambda: self.literal(ty)] + [lambda: self.pick(in_scope)] * bool(in_scope)
        if depth:
            choices += [
                lambda: ir.Cast(ty, part(self.pick(NUMBERS))),
                lambda: ir.Select(part(ir.BOOL), part(), part()),
                lambda: ir.PrimCall("if_then_else", (part(ir.BOOL), part(), part()), ty),
                lambda: ir.PrimCall("call_extern", (ir.StringImm(self.draw(texts)), part()), ty),
            ]
            choices += [lambda b=b: ir.BufferLoad(b, self.indices(b)) for b in self.buffers if b.element is ty]
        if depth and ty is ir.BOOL:
            operand = self.pick([*NUMBERS, ir.BOOL])
            choices += [lambda: self.pick(COMPARISONS)(part(operand), part(operand)), lambda: ir.Not(part())] * 2
            choices += [lambda: self.pick([ir.And, ir.Or])(part(), part())] * 2
        elif depth:
            choices += [lambda: self.pick(ARITHMETIC + BITWISE * ty.is_integer)(part(), part())] * 6
            function = self.pick(["exp", "floor", "round"])
            choices.append(lambda: ir.BitwiseNot(part()) if ty.is_integer else ir.PrimCall(function, (part(),), ty))
        return self.pick(choices)()

    def indices(self, buffer):
        return tuple(self.expr(buffer.index_type, 1) for _ in buffer.shape)

    def extent(self, ty):
        in_scope = [var for var in self.scalars if var.ty is ty]
        size = self.pick([ir.IntImm(self.draw(st.integers(1, 5)), ty), *in_scope])
        return self.pick([size, size, ir.Mul(size, ir.IntImm(2, ty))])

    def buffer(self):
        ty = self.pick([ir.INT32, ir.INT64])
        shape = tuple(self.extent(ty) for _ in range(self.draw(st.integers(0, 2))))
        scope, layout = self.pick(["global", "shared", "local"]), None if self.s_tir else row_major(shape)
        return ir.Buffer(self.draw(names), shape, self.pick(NUMBERS), scope=scope, layout=layout)

    def body(self, depth, *bound):
        saved = self.scalars, self.buffers
        self.scalars = self.scalars + [var for var in bound if isinstance(var, ir.Var)]
        self.buffers = self.buffers + [var for var in bound if isinstance(var, ir.Buffer)]
        statements = tuple(self.statement(depth) for _ in range(self.draw(st.integers(1, 3))))
        self.scalars, self.buffers = saved
        return statements

    def statement(self, depth):
        choices = [self.bind, self.allocation, self.assertion] + [self.store] * 2 * bool(self.buffers)
        nested = [self.loop, self.loop, self.branch, self.attribute, self.launch] + [self.block] * self.s_tir
        return self.pick(choices + [lambda make=make: make(depth - 1) for make in nested] * bool(depth))()

    def bind(self):
        value = self.expr(self.pick([*NUMBERS, ir.BOOL]))
        self.scalars.append(self.var(value.ty))
        return ir.Bind(self.scalars[-1], value)

    def allocation(self):
        self.buffers.append(self.pick([self.buffer(), scalar_buffer(self.draw(names), self.pick(NUMBERS))]))
        return ir.AllocBuffer(self.buffers[-1])

    def assertion(self):
        return ir.Assert(self.expr(ir.BOOL), (ir.StringImm(self.draw(texts)),), self.draw(texts))

    def store(self):
        buffer = self.pick(self.buffers)
        return ir.BufferStore(buffer, self.indices(buffer), self.expr(buffer.element))

    def loop(self, depth):
        var, kind = self.var(self.pick([ir.INT32, ir.INT64])), self.pick(["serial", "serial", "parallel", "unroll"])
        start = self.pick([ir.IntImm(0, var.ty), self.extent(var.ty)])
        return ir.For(var, start, self.extent(var.ty), self.body(depth, var), kind, None, self.draw(attributes))

    def branch(self, depth):
        return ir.IfThenElse(self.expr(ir.BOOL), self.body(depth), self.pick([(), self.body(depth)]))

    def attribute(self, depth):
        subject = self.pick([0, self.draw(texts), *self.scalars])
        return ir.AttrStmt(subject, self.draw(texts), self.expr(ir.INT32, 1), self.body(depth))

    def launch(self, depth):
        var = self.var(ir.INT32)
        return ir.LaunchThread(var, "threadIdx.x", self.extent(ir.INT32), self.body(depth, var))

    def region(self):
        buffer = self.pick(self.buffers)
        return ir.BufferRegion(buffer, tuple(ir.Range(at, self.extent(at.ty)) for at in self.indices(buffer)))

    def block(self, depth):
        domain = ir.Range(ir.IntImm(0), self.extent(ir.INT32))
        axis = ir.BlockAxis(self.var(ir.INT32), self.pick(["spatial", "reduce"]), domain, self.expr(ir.INT32, 1))
        reads, owned = tuple(self.region() for _ in self.buffers[:2]), self.buffer()
        init, body = self.pick([None, self.body(0, axis.var)]), self.body(depth, axis.var, owned)
        return ir.Block(self.draw(texts), (axis,), None, (owned,), (), reads, (), self.draw(attributes), init, body)

    def function(self):
        self.scalars = [self.var(self.pick([*NUMBERS, ir.BOOL])) for _ in range(3)]
        sizes = [self.var(self.pick([ir.INT32, ir.INT64]))]
        self.buffers = [ir.Buffer("sized", tuple(sizes), layout=None if self.s_tir else row_major(tuple(sizes)))]
        params, self.scalars = self.scalars, self.scalars + sizes
        self.buffers += [self.buffer(), self.buffer()]
        params = self.draw(st.permutations(params + self.buffers))
        body = (ir.Block("root", body=self.body(2)),) if self.s_tir else self.body(2)
        return ir.PrimFunc(tuple(params), body, ir.UNIT, self.draw(attributes), self.s_tir)


@st.composite
def prim_funcs(draw):
    return Kernels(draw, draw(st.booleans())).function()


@st.composite
def constants(draw, shape=()):
    code, dtype = draw(st.sampled_from([("e", "float16"), ("f", "float32"), ("d", "float64"), ("q", "int64")]))
    count = shape[0] if shape else 1
    elements = st.integers(-(2**63), 2**63 - 1) if code == "q" else st.floats(width=8 * struct.calcsize(code))
    return ir.Constant(shape, dtype, struct.pack(f"<{count}{code}", *[draw(elements)] * count))


@st.composite
def relax_functions(draw):
    size = ir.Var(draw(names), ir.INT64)
    ty = ir.TensorType((size, ir.Mul(size, ir.IntImm(2, ir.INT64))), "float32")
    params = [ir.Var(draw(names), ty) for _ in range(2)]
    tensors, values, bindings = list(params), list(params), []
    for _ in range(draw(st.integers(1, 6))):
        operands = (draw(st.sampled_from(tensors)), draw(st.sampled_from(tensors)))
        value = draw(
            st.sampled_from(["add", "multiply"]).map(lambda name, args=operands: find_operator(name).typed(args))
            | st.lists(st.sampled_from(values), min_size=1, max_size=2).map(lambda fields: ir.Tuple(tuple(fields)))
            | st.sampled_from([(), (3,), (0,), (70,)]).flatmap(constants)
            | texts.map(ir.StringImm)
            | st.just(ir.ShapeExpr((ir.Max(size, ir.IntImm(1, ir.INT64)),)))
            | st.sampled_from([*NUMBERS, ir.BOOL]).map(lambda of: Kernels(draw).expr(of, 2))
        )
        values.append(ir.Var(draw(names), value.ty))
        tensors += values[-1:] * isinstance(value, ir.Call)
        bindings.append(ir.VarBinding(values[-1], value))
    block = draw(st.sampled_from([ir.BindingBlock, ir.DataflowBlock]))(tuple(bindings))
    return ir.Function(tuple(params), ir.SeqExpr((block,), values[-1]), values[-1].ty, False, draw(attributes))


modules = st.dictionaries(names, prim_funcs() | relax_functions(), min_size=1, max_size=2).map(ir.IRModule)
