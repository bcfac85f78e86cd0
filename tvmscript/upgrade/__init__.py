"""Rewriting a file for a newer release with the fewest edits, and proving that its scripts still mean the same."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from typing import NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, ScriptError, Source, Span
from tvmscript.grammar import read_source, releases_of
from tvmscript.grammar.documents import python_pieces, seems_to_have_script, with_pieces
from tvmscript.grammar.files import Script
from tvmscript.limits import bulk_work, deep_work
from tvmscript.releases import Release, release_named, steps_between
from tvmscript.upgrade.calls import move_tir_vars
from tvmscript.upgrade.edits import Editor
from tvmscript.upgrade.kernels import KernelEditor
from tvmscript.upgrade.spellings import Respeller
from tvmscript.upgrade.trees import statements_in
from tvmscript.verify import verify

# The name of a file or of a notebook's cell, and a number.
_Line = tuple[str, int]


class Upgrade(NamedTuple):
    """The new text, with the old one's lines; what is `left` to do by hand; how many scripts were `proved` equal."""

    text: str
    left: list[Diagnostic]
    proved: int = 0
    scripts: int = 0


@bulk_work()
def upgrade(source: Source, to: str | None = None, written_for: str | None = None) -> Upgrade:
    """`source` for the release `to`. `written_for` settles the release of text whose cues do not."""
    new, pieces = release_named(to), python_pieces(source)
    try:
        olds = releases_of(source, written_for)
    except ScriptError as error:
        return Upgrade(source.text, error.diagnostics)
    texts, left, imports = [], [], None
    # Each piece is proved in its own release.
    earlier = {old.name for old in olds if steps_between(old, new) > 0}
    before = defaultdict(list)
    for name in earlier:
        for script in read_source(source, name)[0]:
            before[name, script.span.source.name, script.span.source.first_line].append(script)
    scripts: dict[str, Script] = {}
    for piece, old in zip(pieces, olds):
        if old.name not in earlier:
            texts.append(piece.text)
            continue
        own = before[old.name, piece.name, piece.first_line]
        scripts |= {script.name: script for script in own}
        names = Respeller(old, new)
        names.imports = imports = imports or names.imports
        text, notes = _upgraded(piece, names, own)
        texts.append(text)
        left += notes
    text = with_pieces(source, pieces, texts)
    return _proved(source, text, new, scripts, left)


def _proved(source: Source, text: str, new: Release, scripts: dict[str, Script], left: list[Diagnostic]) -> Upgrade:
    """The upgrade to `text`, unless one of the old `scripts` for which nothing is `left` to do changes its meaning."""
    after = read_source(Source(text, source.name, source.first_line), new.name)[0] if text != source.text else []
    unfinished = {_first_line(note.span) for note in left if note.span}
    proved = 0
    for script in after:
        old_script = scripts.get(script.name)
        if not old_script or not old_script.node or unfinished.intersection(_lines(old_script.span)):
            continue
        if script.node is None:
            left += script.diagnostics[:1]
        elif _mean_the_same(old_script.node, script.node):
            proved += 1
        elif faults := verify(script.node):
            left += faults[:1]
        else:
            message = f"`{script.name}` would change its meaning in TVM {new.name}, so the file is left as it is"
            hint = f"print it anew with `tvmscript show --release {new.name}`"
            return Upgrade(source.text, [*left, Diagnostic(message, old_script.span, hint)], 0, len(scripts))
    left.sort(key=lambda note: _first_line(note.span) if note.span else ("", 0))
    return Upgrade(text, left, proved, len(scripts))


def _first_line(span: Span) -> _Line:
    return span.source.name, span.line


def _lines(span: Span) -> list[_Line]:
    return [(span.source.name, line) for line in range(span.line, span._replace(start=span.end).line + 1)]


def _upgraded(piece: Source, names: Respeller, scripts: list[Script]) -> tuple[str, list[Diagnostic]]:
    if names.old.first_parser:
        message = f"text for TVM {names.old.name} is too far from {names.new.name} to be edited in place"
        hint = f"print it anew with `tvmscript show --release {names.new.name}`"
        return piece.text, [Diagnostic(message, script.span, hint) for script in scripts]
    try:
        # Not within `deep_work`: Python's parser relies on the recursion limit to spare the C stack.
        with warnings.catch_warnings(action="ignore"):
            editor = Editor(piece)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        start = piece.line_starts[min(getattr(error, "lineno", None) or 1, len(piece.line_starts)) - 1]
        note = Diagnostic(f"Python cannot parse this: {getattr(error, 'msg', error)}", Span(piece, start, start + 1))
        return piece.text, [note] * seems_to_have_script(piece)
    with deep_work:
        names.respell(editor)
        if names.loses("boxed_scalars") and "call_tir" in piece.text:
            move_tir_vars(editor, names)
        _edit_kernels(editor, names, [script for script in scripts if script.node])
    return editor.result(), editor.left


def _edit_kernels(editor: Editor, names: Respeller, read: list[Script]) -> None:
    statements = ir.walk([script.node for script in read], _holds_statements)
    bindings = {(item.span.line, item.var.name) for item in statements if isinstance(item, ir.Bind) and item.span}
    lines_read = {line for script in read for line in _lines(script.span)}
    for function in statements_in(editor.tree):
        if isinstance(function, ast.FunctionDef) and names.language_of(function) == "T":
            is_macro = "T.macro" in map(names.member, function.decorator_list)
            was_read = not is_macro and _first_line(editor.span(function)) in lines_read
            KernelEditor(editor, names, bindings if was_read else None).edit(function)


def _holds_statements(node: ir.Node) -> bool:
    return isinstance(node, ir.IRModule | ir.PrimFunc | ir.Stmt)


def _mean_the_same(old: ir.Node, new: ir.Node) -> bool:
    return ir.structural_equal(old, new) or ir.structural_equal(_essence(old), _essence(new))


def _essence(script: ir.Node) -> ir.Node:
    """`script` without the declarations that only give allocated memory a second name.

    Nor has it the dtype of a PTX call, which the upgraded text still passes to TVM but today's reader drops.
    """
    allocated = set()
    aliases: dict[ir.Node, ir.Buffer | None] = {}
    for item in ir.walk(script, _holds_statements):
        if isinstance(item, ir.AllocBuffer):
            allocated.add(item.buffer)
        elif isinstance(item, ir.DeclBuffer) and (owner := getattr(item.data, "buffer", None)) in allocated:
            fields = [
                [getattr(each, field.name) for field in item.buffer.compared_fields] for each in (owner, item.buffer)
            ]
            aliases |= {item.buffer: owner} if ir.same(*fields) else {}
    owners = set(aliases.values())

    def merge(item: ir.Node) -> object:
        if isinstance(item, ir.PrimCall) and str(item.op).startswith("ptx_legacy."):
            return item.replace(ty=ir.VOID)
        return () if isinstance(item, ir.DeclBuffer) and item.buffer in owners else aliases.get(item)

    return ir.rewrite(script, merge)


__all__ = ["Upgrade", "upgrade"]
