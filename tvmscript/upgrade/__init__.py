"""Rewriting a file for a newer release with the fewest edits, and proving that its scripts still mean the same."""

from __future__ import annotations

import ast
import warnings
from typing import NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, ScriptError, Source, Span
from tvmscript.grammar import read_source, releases_of
from tvmscript.grammar.documents import python_pieces, seems_to_have_script, with_pieces
from tvmscript.grammar.files import Script
from tvmscript.releases import release_named, steps_between
from tvmscript.upgrade.calls import move_tir_vars
from tvmscript.upgrade.edits import Editor
from tvmscript.upgrade.kernels import KernelEditor
from tvmscript.upgrade.spellings import Respeller
from tvmscript.verify import verify


class Upgrade(NamedTuple):
    """The new text, with the old one's lines; what is `left` to do by hand; how many scripts were `proved` equal."""

    text: str
    left: list[Diagnostic]
    proved: int = 0
    scripts: int = 0


def upgrade(source: Source, to: str | None = None, written_for: str | None = None) -> Upgrade:
    """`source` for the release `to`. `written_for` settles the release of text whose cues do not."""
    new, pieces = release_named(to), python_pieces(source)
    try:
        olds = releases_of(source, written_for)
    except ScriptError as error:
        return Upgrade(source.text, error.diagnostics)
    texts, left, imports = [], [], None
    # Each piece is proved in its own release.
    before = {old.name: read_source(source, old.name)[0] for old in olds if steps_between(old, new) > 0}
    scripts: dict[str, Script] = {}
    for piece, old in zip(pieces, olds):
        if old.name not in before:
            texts.append(piece.text)
            continue
        own = [script for script in before[old.name] if _is_in(script.span, piece)]
        scripts |= {script.name: script for script in own}
        names = Respeller(old, new)
        names.imports = imports = imports or names.imports
        text, notes = _upgraded(piece, names, own)
        texts.append(text)
        left += notes
    text = with_pieces(source, pieces, texts)
    after = read_source(Source(text, source.name, source.first_line), new.name)[0] if text != source.text else []
    proved = 0
    for script in after:
        old_script = scripts.get(script.name)
        if not old_script or not old_script.node or any(_is_within(note.span, old_script.span) for note in left):
            continue
        if script.node is None:
            left += script.diagnostics[:1]
        elif ir.structural_equal(_essence(old_script.node), _essence(script.node)):
            proved += 1
        elif faults := verify(script.node):
            left += faults[:1]
        else:
            message = f"`{script.name}` would change its meaning in TVM {new.name}, so the file is left as it is"
            hint = f"print it anew with `tvmscript show --release {new.name}`"
            return Upgrade(source.text, [*left, Diagnostic(message, old_script.span, hint)], 0, len(scripts))
    left.sort(key=lambda note: (note.span.source.name, note.span.line) if note.span else ("", 0))
    return Upgrade(text, left, proved, len(scripts))


def _is_in(span: Span, piece: Source) -> bool:
    return (span.source.name, span.source.first_line) == (piece.name, piece.first_line)


def _is_within(inner: Span | None, outer: Span) -> bool:
    return inner is not None and _is_in(inner, outer.source) and outer.start <= inner.start <= outer.end


def _upgraded(piece: Source, names: Respeller, scripts: list[Script]) -> tuple[str, list[Diagnostic]]:
    if names.old.first_parser:
        message = f"text for TVM {names.old.name} is too far from {names.new.name} to be edited in place"
        hint = f"print it anew with `tvmscript show --release {names.new.name}`"
        return piece.text, [Diagnostic(message, script.span, hint) for script in scripts]
    try:
        with warnings.catch_warnings(action="ignore"):
            editor = Editor(piece)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        start = piece.line_starts[min(getattr(error, "lineno", None) or 1, len(piece.line_starts)) - 1]
        note = Diagnostic(f"Python cannot parse this: {getattr(error, 'msg', error)}", Span(piece, start, start + 1))
        return piece.text, [note] * seems_to_have_script(piece)
    names.respell(editor)
    if names.loses("boxed_scalars"):
        move_tir_vars(editor, names)
    nodes = [script.node for script in scripts if script.node]
    statements = ir.walk(nodes, lambda item: isinstance(item, ir.IRModule | ir.PrimFunc | ir.Stmt))
    bindings = {(item.span.line, item.var.name) for item in statements if isinstance(item, ir.Bind) and item.span}
    for function in ast.walk(editor.tree):
        if isinstance(function, ast.FunctionDef) and names.language_of(function) == "T":
            is_macro = "T.macro" in map(names.member, function.decorator_list)
            place = editor.span(function)
            was_read = not is_macro and any(script.node and _is_within(place, script.span) for script in scripts)
            KernelEditor(editor, names, bindings if was_read else None).edit(function)
    return editor.result(), editor.left


def _essence(script: ir.Node) -> ir.Node:
    """`script` without the declarations that only give allocated memory a second name.

    Nor has it the dtype of a PTX call, which the upgraded text still passes to TVM but today's reader drops.
    """
    allocated = set()
    aliases: dict[ir.Node, ir.Buffer | None] = {}
    for item in ir.walk(script, lambda item: isinstance(item, ir.IRModule | ir.PrimFunc | ir.Stmt)):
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
