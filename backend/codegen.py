"""A PrimFunc as an LLVM function that takes a pointer for each buffer, then each symbolic size."""

from __future__ import annotations

from typing import Any

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.errors import ScriptError

_I64 = ll.IntType(64)
_FLOATS = {"float32": ll.FloatType(), "float64": ll.DoubleType()}
_INSTRUCTIONS = {
    ir.Add: ("add", "fadd"),
    ir.Sub: ("sub", "fsub"),
    ir.Mul: ("mul", "fmul"),
    ir.Div: ("sdiv", "fdiv"),
    ir.And: ("and_", ""),
    ir.Or: ("or_", ""),
}


def _type(ty: ir.PrimType) -> Any:
    return _FLOATS.get(ty.dtype) or ll.IntType(1 if ty is ir.BOOL else ty.bits)


class Generator:
    def __init__(self, module: Any, name: str, buffers: list[ir.Buffer], sizes: list[ir.Var]) -> None:
        signature = ll.FunctionType(
            ll.VoidType(), [ll.PointerType()] * len(buffers) + [_type(size.ty) for size in sizes]
        )
        self.function = ll.Function(module, signature, name)
        self.builder = ll.IRBuilder(self.function.append_basic_block())
        self.values: dict[Any, Any] = dict(zip([*buffers, *sizes], self.function.args))

    def address(self, buffer: ir.Buffer, indices: tuple[ir.Expr, ...]) -> Any:
        offset: Any = ir.IntImm(0, ir.INT64)
        for size, index in zip(buffer.shape, indices):
            offset = offset * size + index
        return self.builder.gep(self.values[buffer], [self.value(offset)], source_etype=_type(buffer.element))

    def value(self, expr: Any) -> Any:
        b, is_float = self.builder, expr.ty.kind == "float"
        match expr:
            case ir.Var():
                return self.values[expr]
            case ir.IntImm() | ir.FloatImm():
                return ll.Constant(_type(expr.ty), expr.value)
            case ir.BufferLoad():
                return b.load(self.address(expr.buffer, expr.indices), typ=_type(expr.ty))
            case ir.Cast() if expr.value.ty.kind == "int":
                convert = b.sitofp if is_float else b.sext if expr.ty.bits > expr.value.ty.bits else b.trunc
                return convert(self.value(expr.value), _type(expr.ty))
            case ir.Comparison():
                compare = b.fcmp_ordered if expr.a.ty.kind == "float" else b.icmp_signed
                return compare(expr.symbol, self.value(expr.a), self.value(expr.b))
            case ir.Min() | ir.Max():
                return b.select(
                    self.value(expr.a < expr.b if isinstance(expr, ir.Min) else expr.a > expr.b),
                    self.value(expr.a),
                    self.value(expr.b),
                )
            case ir.FloorDiv():
                return self.value(ir.Div(expr.a - ir.FloorMod(expr.a, expr.b), expr.b))
            case ir.FloorMod():
                divisor = self.value(expr.b)
                return b.srem(b.add(b.srem(self.value(expr.a), divisor), divisor), divisor)
            case ir.Arithmetic() if type(expr) in _INSTRUCTIONS:
                return getattr(b, _INSTRUCTIONS[type(expr)][is_float])(self.value(expr.a), self.value(expr.b))
            case ir.PrimCall("rsqrt", args):
                return self.value(ir.FloatImm(1.0, expr.ty) / ir.PrimCall("sqrt", args, expr.ty))
            case ir.PrimCall("exp" | "erf" | "sqrt" | "tanh" | "log" as name, (operand,)):
                name, ty = name + "f" * (expr.ty.bits == 32), _type(expr.ty)
                callee = b.module.globals.get(name) or ll.Function(b.module, ll.FunctionType(ty, [ty]), name)
                return b.call(callee, [self.value(operand)])
        raise ScriptError.at(None, f"cannot compile {expr.script()}")

    def body(self, statements: ir.Body) -> None:
        for statement in statements:
            match statement:
                case ir.BufferStore(buffer, indices, value):
                    self.builder.store(self.value(value), self.address(buffer, indices))
                case ir.For(step=None):
                    self.loop(statement)
                case ir.Block(predicate=None, match_buffers=()):
                    self.block(statement)
                case _:
                    raise ScriptError.at(statement.span, "cannot compile this statement")

    def block(self, block: ir.Block) -> None:
        self.values.update([(axis.var, self.value(axis.value)) for axis in block.axes])
        if block.init:
            first: Any = ir.IntImm(1, ir.BOOL)
            for axis in block.axes:
                first = ir.And(first, ir.EQ(axis.var, axis.domain.min)) if axis.kind == "reduce" else first
            with self.builder.if_then(self.value(first)):
                self.body(block.init)
        self.body(block.body)

    def loop(self, loop: ir.For) -> None:
        b = self.builder
        start, stop, before = self.value(loop.min), self.value(loop.min + loop.extent), b.block
        test, inside, after = (b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        counter = self.values[loop.var] = b.phi(start.type)
        counter.add_incoming(start, before)
        b.cbranch(b.icmp_signed("<", counter, stop), inside, after)
        b.position_at_end(inside)
        self.body(loop.body)
        counter.add_incoming(b.add(counter, start.type(1), flags=["nsw"]), b.block)
        b.branch(test)
        b.position_at_end(after)
