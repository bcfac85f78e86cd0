"""A function as a flat list of statements, each knowing what it defines, what it uses and what it stands in."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.compare.matching.shapes import Shapes
from tvmscript.errors import Span
from tvmscript.nodes.paths import AccessPath, Item, Step
from tvmscript.nodes.schema import Role, Variable

Steps = tuple[Step, ...]

# Fields whose items are statements of their own. A member belongs to its holder's heading, not to its body.
_MEMBERS = {"params": "parameter", "axes": "axis", "alloc_buffers": "buffer", "match_buffers": "buffer"}
_BODIES = ("init", "body", "then_body", "else_body", "true_branch", "false_branch", "bindings")
# Fields that are usually inferred, and so are compared after the statements that decide them.
INFERRED_FIELDS = ("ret", "reads", "writes")
_NOUNS: dict[type, str] = {
    **dict.fromkeys((ir.VarBinding, ir.MatchCast, ir.Bind), "binding"),
    **dict.fromkeys((ir.AllocBuffer, ir.DeclBuffer), "buffer"),
    **dict.fromkeys((ir.Function, ir.PrimFunc, ir.ExternFunc), "function"),
    **dict.fromkeys((ir.If, ir.IfThenElse), "if"),
    **dict.fromkeys((ir.For, ir.While), "loop"),
    ir.IRModule: "module",
    ir.DataflowBlock: "dataflow block",
    ir.Block: "block",
    ir.BufferStore: "store",
    ir.LaunchThread: "thread launch",
    ir.AttrStmt: "attribute scope",
    ir.Assert: "assertion",
}
_TYPED_BY_THEIR_VALUE = (ir.VarBinding, ir.Bind, ir.For, ir.BlockAxis, ir.LaunchThread)


class Statement:
    """A statement without those nested in it. Parameters, block axes and a function's result count as statements.

    `steps` lead to `node` from the parent's node. `inputs` are the statements that define the `variables` it uses.
    """

    __slots__ = (
        *("node", "parent", "steps", "noun", "index", "variable", "shape", "variables", "inputs"),
        *("callees", "children", "partner", "_path"),
    )

    def __init__(self, node: Any, parent: Statement | None, steps: Steps, noun: str, index: int) -> None:
        self.node = node
        self.parent = parent
        self.steps = steps
        self.noun = noun
        self.index = index
        self.variable: Any = None
        self.shape = 0
        self.variables: list[Any]
        self.inputs: list[Statement]
        self.callees: list[str]
        self.children: list[Statement] | None = None
        self.partner: Statement | None = None
        self._path: AccessPath | None = None

    @property
    def path(self) -> AccessPath:
        if self._path is None:
            self._path = (self.parent.path if self.parent else AccessPath()).extend(*self.steps)
        return self._path

    @property
    def line(self) -> int | None:
        if span := getattr(self.node, "span", None):
            return span.line  # type: ignore[no-any-return]
        if self.parent is None:
            return None
        if self.noun == "result" and (span := self.sequence.span):
            return span.line
        # The root block is seldom written out, and then its buffers stand directly in the function.
        holder = self.parent.parent if getattr(self.parent.node, "name", "") == "root" else self.parent
        if self.variable is self.node and holder and (span := holder.node.span):
            last = getattr((self.parent.children or [self])[-1].node, "span", None)
            if self.noun == "buffer" and last and last.source is span.source:
                span = span._replace(end=last.start)
            return _declared_names(span).get(self.variable.name) or self.parent.line
        return self.parent.line

    @property
    def sequence(self) -> ir.SeqExpr:
        """Of a result: what it is the result of."""
        return AccessPath().extend(*self.steps[:-1]).resolve(self.parent and self.parent.node)  # type: ignore[no-any-return]

    @property
    def family(self) -> tuple[str, type]:
        """Statements can be partners only within a family."""
        is_anything = self.noun in ("result", "parameter")
        return self.noun, object if is_anything else type(self.node)

    @property
    def is_member(self) -> bool:
        return self.noun == "result" or self.parent is None or self.steps[-2] in _MEMBERS

    @property
    def suite(self) -> Step:
        """Which of its parent's bodies this stands in, where there are several."""
        return next((step for step in self.steps if step in ("init", "else_body", "false_branch")), "")

    @property
    def has_inferred_type(self) -> bool:
        return isinstance(self.node, _TYPED_BY_THEIR_VALUE) and self.variable is not None

    def parts(self) -> dict[Steps, Any]:
        """What is compared with the partner, by the steps that lead to it."""
        node = self.node
        if self.variable is node:
            return _declaration(node, ())
        if self.noun == "result" or (self.parent is None and self.children is None):
            return {(): node}
        prefix: Steps = ()
        if self.children is not None and node.__class__ is ir.VarBinding:
            node, prefix = node.value, ("value",)
        parts = {(*prefix, name): getattr(node, name) for name in _fields(node.__class__)[0]}
        if name := _fields(self.node.__class__)[1]:
            if self.variable is None:
                parts[name,] = getattr(self.node, name)
            elif not self.has_inferred_type:
                parts |= _declaration(self.variable, (name,))
        return parts


def _declaration(variable: Variable, steps: Steps) -> dict[Steps, Any]:
    return {(*steps, field.name): getattr(variable, field.name) for field in variable.compared_fields}


@cache
def _fields(cls: Any) -> tuple[list[str], str | None, list[str]]:
    """A statement's own fields, the one that binds a variable, and those that hold statements."""
    nested = [field.name for field in cls.compared_fields if field.name in (*_MEMBERS, *_BODIES)]
    own = [field for field in cls.compared_fields if field.name not in (*nested, *INFERRED_FIELDS)]
    binder = next((field.name for field in own if field.role is Role.BINDING), None)
    return [field.name for field in own if field.name != binder], binder, nested


@lru_cache(maxsize=8)
def _declared_names(span: Span) -> dict[str, int]:
    """The source lines of the names that a function or block declares. Variables have no spans of their own."""
    found = list(_DECLARED_NAME.finditer(span.source.text, span.start, span.end))
    return {match[1]: span._replace(start=match.start()).line for match in reversed(found)}


_DECLARED_NAME = re.compile(r"\b(\w++) *(?::|= *\w+\.\w*buffer\()")


class Outline:
    """The statements of `root` in the order of its text. `steps` lead to it from the root of the diff."""

    def __init__(self, root: ir.Node, name: str | None, steps: Steps, shapes: Shapes) -> None:
        self.name = name
        self.shapes = shapes
        self.statements: list[Statement] = []
        self.definers: dict[Any, Statement] = {}
        self.root = self._add(root, None, steps, _NOUNS.get(type(root), "statement"))

    @cached_property
    def callers(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.callees]

    def name_callees(self, names: Mapping[str, Any]) -> None:
        """Make the functions that are called a part of each shape, once it is known which of them correspond."""
        for caller in self.callers:
            caller.shape = self.shapes.numbers[caller.shape, *[(names.get(name, name),) for name in caller.callees]]

    def _add(self, node: Any, parent: Statement | None, steps: Steps, noun: str) -> Statement:
        cls, shapes, definers = node.__class__, self.shapes, self.definers
        statement = Statement(node, parent, steps, noun, len(self.statements))
        self.statements.append(statement)
        if parent:
            parent.children.append(statement)  # type: ignore[union-attr]
        statement.variables = variables = shapes.variables = []
        statement.callees = shapes.callees = []
        if cls is ir.VarBinding and node.value.__class__ not in (ir.If, ir.Function) and parent:
            statement.variable, statement.shape = node.var, shapes.of(node.value)
        else:
            self._read(statement)
        statement.inputs = [definers[variable] for variable in variables if variable in definers]
        if statement.variable is not None:
            definers[statement.variable] = statement
        if statement.children is not None:
            holder, prefix = (node.value, ("value",)) if cls is ir.VarBinding else (node, ())
            for name in _fields(holder.__class__)[2]:
                self._add_nested(getattr(holder, name) or (), statement, (*prefix, name))
        return statement

    def _read(self, statement: Statement) -> None:
        node = statement.node
        if statement.noun in ("parameter", "buffer") and isinstance(node, Variable):
            statement.variable = node
        elif statement.noun != "result" and (statement.parent or isinstance(node, _OUTLINED_ROOTS)):
            _, binder, nested = _fields(node.__class__)
            bound = binder and getattr(node, binder)
            # A variable that is bound again, as a thread's may be, is compared like any other use.
            if isinstance(bound, Variable) and bound not in self.definers:
                statement.variable = bound
            if node.__class__ is ir.VarBinding:
                statement.noun = _NOUNS[type(node.value)]
            if nested or node.__class__ is ir.VarBinding or not statement.parent:
                statement.children = []
        parts = [self.shapes.of(part) for part in statement.parts().values()]
        statement.shape = self.shapes.numbers[type(node), *parts]

    def _add_nested(self, items: Any, parent: Statement, steps: Steps) -> None:
        if not isinstance(items, ir.SeqExpr):
            member = _MEMBERS.get(steps[-1])  # type: ignore[arg-type]
            for index, item in enumerate(items):
                self._add(item, parent, (*steps, Item(index)), member or _NOUNS.get(item.__class__, "statement"))
            return
        for index, block in enumerate(items.blocks):
            if isinstance(block, ir.DataflowBlock):
                self._add(block, parent, (*steps, "blocks", Item(index)), _NOUNS[ir.DataflowBlock])
            else:
                self._add_nested(block.bindings, parent, (*steps, "blocks", Item(index), "bindings"))
        self._add(items.result, parent, (*steps, "result"), "result")


_OUTLINED_ROOTS = (ir.IRModule, ir.Function, ir.PrimFunc, ir.Stmt, ir.DataflowBlock)


def operator_of(statement: Statement) -> tuple[Any, ...]:
    """What a binding or another plain statement does, without its operands and options."""
    value = getattr(statement.node, "value", None)
    op = getattr(value, "op", None)
    if isinstance(statement.node, ir.BufferStore | ir.Bind) or value is None:
        return (type(statement.node),)
    return type(statement.node), type(value), op if isinstance(op, str) else getattr(op, "symbol", None)
