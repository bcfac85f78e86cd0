"""The members of `T` that make functions, loops, blocks and other statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.attributes import read_attributes
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.reader import Decoration
from tvmscript.grammar.tir.expressions import T
from tvmscript.grammar.tir.headers import BlockParts, Enclosure, Immutable, Loops, as_counter_type, loop
from tvmscript.grammar.tir.reader import STATEMENT, TirReader, assertion
from tvmscript.nodes.arithmetic import as_condition, as_scalar, cast, is_constant
from tvmscript.nodes.indexing import as_index, as_region, range_between, range_to
from tvmscript.nodes.statements import AXIS_KINDS
from tvmscript.ops.intrinsics import as_operand, call_intrinsic
from tvmscript.ops.values import as_attribute, as_prim_type, as_sequence, as_text, as_type, expected

AXIS = T.part("axis")


@T.define(marks_script=True)
def prim_func(
    reader: Evaluator,
    private: bool = False,
    check_well_formed: bool = True,
    s_tir: bool = False,
    persistent: bool = False,
) -> Decoration:
    """Marks a function as a kernel."""
    return Decoration(
        "prim_func", check=check_well_formed, private=private, s_tir=bool(s_tir), persistent=bool(persistent)
    )


@T.define("macro inline", marks_script=True)
def macro(reader: Evaluator, hygienic: bool = True) -> Decoration:
    """Marks a function whose statements are put in wherever it is called."""
    return Decoration("macro", hygienic=hygienic)


@T.define(**STATEMENT)
def func_attr(reader: TirReader, attrs: dict[str, Any]) -> None:
    """Set attributes of the function."""
    reader.attrs.update(read_attributes(reader, attrs) or {})
    if reader.attrs.pop("s_tir", False):
        reader.s_tir = True


def _loop_kind(kind: str) -> None:
    @T.define(kind)
    def header(
        reader: Evaluator,
        start: Any,
        stop: Any = None,
        *,
        annotations: Any = None,
        step: Any = None,
        unroll: Any = None,
        dtype: Any = None,
    ) -> Loops:
        if unroll is not None:
            annotations = {
                **(annotations or {}),
                **({"disable_unroll": True} if unroll is False else {"pragma_unroll": unroll}),
            }
        return Loops((loop(kind, start, stop, step, read_attributes(reader, annotations, True), dtype),))


for _kind in ("serial", "parallel", "vectorized", "unroll"):
    _loop_kind(_kind)


@T.define()
def thread_binding(
    reader: Evaluator, start: Any, stop: Any = None, thread: Any = None, *, annotations: Any = None
) -> Loops:
    """A loop whose iterations are the threads of a GPU."""
    if thread is None:
        stop, thread = None, stop
    annotations = read_attributes(reader, annotations, True)
    return Loops((loop("thread_binding", start, stop, None, annotations, None, as_text(thread)),))


@T.define()
def grid(reader: Evaluator, *extents: Any, dtype: Any = None) -> Loops:
    """Nested loops. An extent may be a pair of a start and an extent."""
    bounds = [(size[0], size[0] + size[1]) if isinstance(size, tuple) else (size, None) for size in extents]
    return Loops(tuple([loop("serial", start, stop, dtype=dtype) for start, stop in bounds]), True)


@T.define(**STATEMENT)
def sblock(reader: TirReader, name: str | None = None, no_realize: bool = False) -> BlockParts:
    """A block, entered with `with`."""
    return BlockParts(None if name is None else as_text(name) and as_text(name) + reader.block_suffix)


def _declare(reader: TirReader, part: str, value: Any) -> None:
    declared = reader.block_header(f"T.{part}").declared
    if part in declared:
        raise Mistake(f"this block has a T.{part} already")
    declared[part] = value


def _regions(part: str) -> Callable[..., None]:
    def declare(reader: TirReader, *regions: Any) -> None:
        items = regions[0] if len(regions) == 1 and isinstance(regions[0], list | tuple) else regions
        _declare(reader, part, tuple([as_region(item) for item in items]))

    return declare


T.define("reads", **STATEMENT)(_regions("reads"))
T.define("writes", **STATEMENT)(_regions("writes"))


@T.define(**STATEMENT)
def where(reader: TirReader, predicate: Any) -> None:
    """Skip the block unless the predicate holds."""
    predicate = as_condition(bool(predicate) if predicate in (0, 1) else predicate)
    _declare(reader, "where", None if is_constant(predicate, 1) else predicate)


@T.define(**STATEMENT)
def sblock_attr(reader: TirReader, attrs: dict[str, Any]) -> None:
    """Annotate the enclosing block."""
    if len(reader.blocks) == 1:
        raise Mistake("T.sblock_attr must stand in a block")
    declared = reader.blocks[-1].declared
    declared["sblock_attr"] = (
        _merged(declared.get("sblock_attr") or {}, read_attributes(reader, attrs, True) or {}) or None
    )


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


@T.define(**STATEMENT)
def init(reader: TirReader) -> Enclosure:
    """What a block does at the start of each reduction."""
    declared = reader.block_header("T.init").declared
    _declare(reader, "init", None)

    def keep(body: ir.Body) -> ir.Body:
        declared["init"] = body
        return ()

    return Enclosure(keep)


def _add_axis(reader: TirReader, kind: str, domain: ir.Range, value: ir.Expr, ty: ir.PrimType) -> ir.Var:
    var = ir.Var("", ty)
    reader.block_header("T.axis").axes.append(ir.BlockAxis(var, kind, domain, value, reader.span))
    return var


def _axis(kind: str) -> Callable[..., ir.Var]:
    def declare(reader: TirReader, dom: Any, binding: Any, dtype: Any = "int32") -> ir.Var:
        if not isinstance(dom, ir.Range):
            dom = range_between(*dom) if isinstance(dom, tuple | list) else range_to(dom)
        ty = max(dom.min.ty, as_counter_type(dtype), key=lambda ty: (ty.is_integer, ty.bits))
        return _add_axis(reader, kind, ir.Range(cast(dom.min, ty), cast(dom.extent, ty)), as_index(binding), ty)

    return declare


for _kind, _letter in zip(AXIS_KINDS, ("S", "R", "", "")):
    AXIS.define(f"{_kind} {_letter}", **STATEMENT)(_axis(_kind))


@AXIS.define(**STATEMENT)
def remap(reader: TirReader, kinds: str, bindings: Any, dtype: Any = None) -> Any:
    """Block axes that are the variables of enclosing loops: S for a spatial one, R for a reduction."""
    values = as_sequence(bindings)
    if len(values) != len(kinds) or kinds.strip("SR"):
        raise Mistake(f"T.axis.remap needs one letter, S or R, for each of its {len(values)} variables", culprit=kinds)
    axes = []
    for kind, value in zip(kinds, values):
        source = reader.loops.get(value) if isinstance(value, ir.Var) else None
        if source is None:
            raise Mistake(
                "T.axis.remap takes only the variables of enclosing loops", "use T.axis.spatial or T.axis.reduce"
            )
        axes.append(
            _add_axis(
                reader, "spatial" if kind == "S" else "reduce", ir.Range(source.min, source.extent), value, value.ty
            )
        )
    return axes[0] if len(axes) == 1 else axes


@T.define(**STATEMENT)
def attr(reader: TirReader, node_or_dict: Any, attr_key: Any = None, value: Any = None) -> Enclosure:
    """Attach a key and a value to the statements inside."""
    if isinstance(node_or_dict, ir.IterVar) and attr_key in ("thread_extent", "virtual_thread"):
        reader.threads[node_or_dict.var] = node_or_dict.thread
        return launch_thread(reader, node_or_dict.var, value)  # type: ignore[no-any-return]
    entries = [(0, *item) for item in node_or_dict.items()] if attr_key is None else [(node_or_dict, attr_key, value)]
    todays = reader.reading.release.todays_key
    statements = [
        ir.AttrStmt(as_attribute(subject, ir.INT32), todays(as_text(key)), as_operand(given), (), reader.span)
        for subject, key, given in entries
    ]

    def wrap(body: ir.Body) -> ir.Body:
        for statement in reversed(statements):
            body = (statement.replace(body=body),)
        return body

    return Enclosure(wrap)


@T.define(**STATEMENT)
def env_thread(reader: TirReader, thread_tag: str, dtype: Any = "int32") -> ir.Var:
    """A thread variable that T.launch_thread can bind more than once."""
    var = ir.Var("", as_prim_type(dtype))
    reader.threads[var] = as_text(thread_tag)
    return var


@T.define(**STATEMENT)
def launch_thread(reader: TirReader, thread: Any, extent: Any) -> Enclosure:
    """Run the statements inside on `extent` threads."""
    extent = as_index(extent)
    var = env_thread(reader, thread, extent.ty) if isinstance(thread, str) else thread
    if not isinstance(var, ir.Var) or var not in reader.threads:
        raise expected("the name of a thread, or a variable from T.env_thread", thread)
    tag, span = reader.threads[var], reader.span
    return Enclosure(lambda body: (ir.LaunchThread(var, tag, extent, body, span),), var)


@T.define("bind Bind", **STATEMENT)
def bind(reader: TirReader, value: Any, type_annotation: Any = None, *, var: Any = None) -> ir.Var:
    """An immutable binding."""
    ty = as_type(type_annotation) if type_annotation else None
    return reader.bind_value("", value, ty, var if isinstance(var, ir.Var) else None)


@T.define(annotation=Immutable(None), subscript=lambda reader, ty: Immutable(as_type(ty)))
def let(reader: Evaluator) -> None:
    """Annotates an immutable binding: `x: T.let[T.int32] = 1`."""
    raise Mistake("T.let is an annotation", "write `x: T.let[T.int32] = value`")


@T.define(**STATEMENT)
def evaluate(reader: TirReader, value: Any) -> None:
    """Evaluate an expression for its effects."""
    reader.emit(ir.Evaluate(as_operand(value), reader.span))


@T.define(**STATEMENT)
def Assert(reader: TirReader, condition: Any, message: Any, error_kind: str = "RuntimeError") -> Enclosure:
    """An assertion, followed by the statements inside."""
    check = assertion(reader, condition, message, error_kind)
    return Enclosure(
        lambda body: (
            check,
            *[
                item
                for item in body
                if not is_constant(getattr(item, "value", None), 0) or not isinstance(item, ir.Evaluate)
            ],
        )
    )


@T.define(**STATEMENT)
def While(reader: TirReader, condition: Any) -> Enclosure:
    """A `while` loop, entered with `with`."""
    header = ir.While(as_scalar(condition), (), reader.span)
    return Enclosure(lambda body: (header.replace(body=body),))


T.define("Return", **STATEMENT)(lambda reader, value: reader.emit(ir.Return(as_operand(value), reader.span)))
T.define("Break")(lambda reader: call_intrinsic("break_loop", ()))
T.define("Continue")(lambda reader: call_intrinsic("continue_loop", ()))


@T.define()
def static_assert(reader: Evaluator, x: Any, message: str = "") -> None:
    """Refuse the script unless a condition holds while it is read."""
    if not x or is_constant(x, 0):
        raise Mistake(f"static assertion failed: {as_text(message)}")
