"""The dataflow of a Relax function as Mermaid flowcharts, in Markdown that GitHub renders."""

from __future__ import annotations

import re
from functools import cache

from tvmscript import nodes as ir
from tvmscript.printer import script

# Mermaid, as GitHub configures it, draws at most 500 edges and 50,000 characters.
_MAX_EDGES, _MAX_CHARACTERS = 400, 40_000
_MAX_LABEL = 80


def _escaped(text: str) -> str:
    text = text if len(text) <= _MAX_LABEL else text[:_MAX_LABEL] + "..."
    # Mermaid takes `$$` for mathematics even when it is escaped.
    text = text.replace("$", "$\N{ZERO WIDTH SPACE}")
    return re.sub(r"[^\w .,()=+/-]|\b_+|_+\b", lambda match: "".join(f"#{ord(c)};" for c in match[0]), text)


def _type_label(ty: ir.Type) -> str:
    if isinstance(ty, ir.TensorType) and isinstance(ty.shape, tuple):
        sizes = [str(size.value) if isinstance(size, ir.IntImm) else script(size) for size in ty.shape]
        return re.sub(
            r"T\.int64\((\d+)\)", r"\1", f"({', '.join(sizes)}{',' * (len(sizes) == 1)}) {ty.dtype or ''}".rstrip()
        )
    return script(ty).split("\n")[-1]


def _operation(binding: ir.VarBinding | ir.MatchCast) -> str:
    value = binding.value
    if isinstance(binding, ir.MatchCast):
        return "match_cast"
    if isinstance(value, ir.TupleGetItem):
        return f"item {value.index}"
    if not isinstance(value, ir.Call):
        return {ir.If: "if", ir.Function: "def", ir.Tuple: "tuple", ir.Constant: "const"}.get(type(value), "")
    called = [
        item if isinstance(item, str) else item.symbol if isinstance(item, ir.ExternFunc) else item.name
        for item in (value.op, *value.args[:1])
        if isinstance(item, str | ir.GlobalVar | ir.ExternFunc)
    ]
    return " ".join(called) or "call"


def _inputs(value: ir.Expr) -> list[ir.Var]:
    parts = ir.walk(value, lambda item: not isinstance(item, ir.Var | ir.Type))
    return list(dict.fromkeys([item for item in parts if isinstance(item, ir.Var)]))


def flowcharts(function: ir.Function) -> str:
    """One chart, or several where one would be too large. A value from an earlier chart enters as a parameter does."""
    bindings = [binding for block in function.body.blocks for binding in block.bindings]
    ids = {var: f"v{n}" for n, var in enumerate([*function.params, *[binding.var for binding in bindings]])}
    type_label = cache(lambda ty: _escaped(_type_label(ty)))
    charts: list[list[str]] = [[]]
    drawn: set[ir.Var] = set()
    edges = characters = 0

    def draw(key: str, shape: str, value: ir.Expr) -> None:
        nonlocal edges, characters
        sources = [var for var in _inputs(value) if var in ids]
        for start in range(0, len(sources) or 1, _MAX_EDGES // 4):
            if edges > _MAX_EDGES * 3 // 4 or characters > _MAX_CHARACTERS // 2:
                charts.append([])
                drawn.clear()
                edges = characters = 0
            batch = sources[start : start + _MAX_EDGES // 4]
            lines = [f'{ids[v]}(["{_escaped(v.name)}<br>{type_label(v.ty)}"])' for v in batch if v not in drawn]
            lines += [key + shape, *[f"{ids[var]} --> {key}" for var in batch]]
            drawn.update(batch)
            edges, characters = edges + len(batch), characters + sum(map(len, lines))
            charts[-1] += lines

    for binding in bindings:
        title = " = ".join(filter(None, [binding.var.name, _operation(binding)]))
        draw(ids[binding.var], f'["{_escaped(title)}<br>{type_label(binding.var.ty)}"]', binding.value)
        drawn.add(binding.var)
    draw("result", '(["return"])', function.body.result)
    return "\n\n".join(
        "\n".join(["```mermaid", "flowchart TD", *[f"    {x}" for x in chart], "```"]) for chart in charts
    )
