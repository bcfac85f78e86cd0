"""IR to Docs to text."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.limits import deep_work
from tvmscript.printer import buffers, expressions, modules, relax, statements  # noqa: F401  (each adds its rules)
from tvmscript.printer.docs import StmtDoc
from tvmscript.printer.docsifier import Frame, IRDocsifier, rule
from tvmscript.printer.options import make_options
from tvmscript.printer.rendering import Layout, PlacingRenderer, Range, Renderer
from tvmscript.releases import printed_as

__all__ = ["Frame", "IRDocsifier", "Layout", "layout", "rule", "script"]


def _docsify(node: ir.Node, release: str | None, options: dict[str, Any], traced: bool) -> tuple[Any, StmtDoc]:
    settings, cls = make_options(**options), IRDocsifier
    if traced or settings.needs_places:
        from tvmscript.printer.tracing import TracingDocsifier as cls
    if settings.for_people or settings.hide_inferred:
        from tvmscript.printer.abridging import abridging

        cls = abridging(cls)
    own = printed_as(getattr(node, "release", None))
    wanted = own if release is None else printed_as(release)
    if wanted.is_earlier or own.is_earlier:
        from tvmscript.printer.earlier import check_expressible

        if wanted is not own:
            check_expressible(node, wanted)
        settings = settings._replace(use_pep695=settings.use_pep695 and not wanted.quoted_sizes)
    docsifier = cls(node, settings, wanted)
    return docsifier, modules.whole_text(docsifier)


def layout(node: ir.Node, release: str | None = None, **options: Any) -> Layout:
    """The text of `script`, with the place in it of each access path."""
    with deep_work:
        docsifier, doc = _docsify(node, release, options, True)
        placed = PlacingRenderer(docsifier.options.indent_spaces).layout(doc)
    text, ranges = _with_tensors(docsifier, placed.text, list(placed.places.values()))
    return Layout(text, dict(zip(placed.places, ranges)))


def _with_tensors(docsifier: IRDocsifier, text: str, ranges: list[Range]) -> tuple[str, list[Range]]:
    """The text with the tensors of its metadata section, and where `ranges` of the script below have moved to."""
    if not docsifier.stored_constants:
        return text, ranges
    from tvmscript.metadata import with_tensors

    whole = with_tensors(text, docsifier.stored_constants)
    shift = len(whole) - len(text)
    return whole, [(start + shift, end + shift) for start, end in ranges]


def script(node: ir.Node, release: str | None = None, **options: Any) -> str:
    """TVMScript for `node`. The options are the fields of `Options`."""
    # The Docs are freed before the cycle collector is back, which would otherwise go through all of them.
    with deep_work:
        return _rendered(*_docsify(node, release, options, False))


def _rendered(docsifier: Any, doc: StmtDoc) -> str:
    settings, underlines = docsifier.options, []
    if settings.needs_places:
        placed = PlacingRenderer(settings.indent_spaces).layout(doc)
        text, underlines = placed.text, [placed.place(path) for path in docsifier.underlined]
    else:
        text = Renderer(settings.indent_spaces).render(doc)
    if settings.line_width or settings.for_people:
        from tvmscript.printer.restyling import restyled

        text, underlines = restyled(text, underlines, settings)
    text, underlines = _with_tensors(docsifier, text, underlines)
    if not underlines and not settings.print_line_numbers:
        return text
    from tvmscript.printer.excerpts import decorate

    return decorate(text, underlines, settings.print_line_numbers, settings.num_context_lines)
