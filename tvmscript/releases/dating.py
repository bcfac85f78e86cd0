"""Telling the release of a text from its cues."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from tvmscript.errors import Diagnostic, ScriptError, Span
from tvmscript.releases.features import Release
from tvmscript.releases.table import RELEASES

_NAMES = list(reversed(RELEASES))
_OLDEST, _NEWEST = _NAMES[0], _NAMES[-1]


class Cue(NamedTuple):
    """Text that only the releases from `first` to `last` write.

    It is looked for only if one of `words` is a token of the text, and `unless` is not. In `pattern`, `<T>` and `<R>`
    are the namespaces under any of their names. A hint yields to the cues before it; `printed` ones count only under
    a printer's header, since people write them in any release.
    """

    words: str
    pattern: str
    first: str = _OLDEST
    last: str = _NEWEST
    is_hint: bool = False
    printed: bool = False
    unless: str = ""


def _members(prefix: str, names: str, first: str = _OLDEST, last: str = _NEWEST) -> Cue:
    return Cue(
        " ".join([f".{name}" for name in names.split()]), rf"{prefix}\.(?:{names.replace(' ', '|')})\b", first, last
    )


def _keywords(names: str, first: str = _OLDEST, last: str = _NEWEST) -> Cue:
    return Cue(names, rf"[(,]\s*(?P<cue>(?:{names.replace(' ', '|')})\s*=)(?!=)", first, last)


_IMPORT = r"\bfrom\s+(?:tvm\.script(?:\.parser)?|tvmscript)\s+import\b(?:\s*\([^)]*?|[^\n]*?)\b{0}\b(?:\s+as\s+\w+)?"
_IMPORT += r"|\b(?:import|from)\s+(?:tvm\.script|tvmscript)\.{0}\b"
_CALL = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*?"
_BUFFER_SHAPE = r"<T>\.Buffer\(\((?:[^()\"]|\([^()]*+\))*+"

_CUES = (
    Cue(".tir", r"@(?:tvm\.)?script\.tir\b(?!\.)", last="0.7"),
    Cue("ty", r":\s*(?P<cue>ty\.(?:handle|int32|Ptr)\b)", last="0.7"),
    Cue(".block", r"<T>\.block\(\s*\[", last="0.7"),
    _members("<T>", "match_buffer_region reduce_axis scan_axis opaque_axis", last="0.7"),
    _members("<T>", "load store", last="0.10"),
    _members("<T>", "preflattened_buffer", "0.9", "0.10"),
    _members("<T>", "buffer_decl", last="0.11"),
    Cue("private pure", r"@[\w.]+\([^()]*\b(?:private|pure)\s*=", "0.14", is_hint=True),
    Cue(".call_dps_packed", r"<R>\.call_dps_packed\b", "0.12", is_hint=True),
    Cue(".call_tir", r"<R>\.call_tir\(\s*\"", "draft", "draft", is_hint=True),
    Cue("tir", _IMPORT.format("tir"), last="0.23"),
    Cue(".tir", _IMPORT.format("tir"), last="0.23"),
    _members("<T>", "block block_attr allocate allocate_const realize LetStmt", last="0.23"),
    Cue("tirx .tirx", _IMPORT.format("tirx"), "0.24"),
    _members("<T>", "sblock sblock_attr sblock_alloc_buffer", "0.24"),
    Cue("assert", r"\bassert\b[^\n]*,\s*\(\s*\"\w+\",\s*\[", "0.24"),
    _keywords("s_tir", "0.25"),
    Cue(".let", r":\s*(?P<cue><T>\.let\b)(?!\()", "0.25"),
    Cue(".attr", r"<T>\.attr\(\s*\{[^{}]*+\}\s*\)", "0.25"),
    Cue("Axis", r"\bfrom tvm\.tirx\.layout import\b", "0.25"),
    _keywords("out_sinfo sinfo_args is_size_var", last="0.25"),
    Cue("tir_vars", r"(?P<cue>\btir_vars\s*=)\s*(?:<R>\.shape\b|[(\[])", last="0.25"),
    Cue(".Prim", r"<R>\.Prim\([^()]*?\bvalue\s*=", last="0.25"),
    _members("<T>", "ret", last="0.25"),
    _keywords("out_ty ty_args", "0.26"),
    _members("<R>", "Any", "0.26"),
    Cue(".Buffer", _BUFFER_SHAPE + '"', "0.26"),
    # Other Python has TypeVars too, so these are only hints.
    Cue("TypeVar .TypeVar", r"\bTypeVar\(\s*\"\w+\"\s*\)", "0.27", is_hint=True),
    Cue("[", r"@(?:<T>\.prim_func|<R>\.function)\b[^\n]*\s*def \w+\s*\[", "0.27"),
    Cue('"ir.GenericConst"', r"\[\"ir\.GenericConst\"\]", "0.27"),
    Cue('"relax.expr.Constant"', r"\[\"relax\.expr\.Constant\"\]", last="0.26"),
    Cue(".compose_op", r"\bwith [\w.]+\.compose_op\b", "0.25", "0.26"),
    Cue('"tirx.StringImm"', r"\[\"tirx\.StringImm\"\]", "0.24", "0.26"),
    Cue(".func_attr", r"\"tirx\.\w+\"\s*:", "0.24", is_hint=True),
    Cue(".load_json", r"tvm_version\\?\": ?\\?\"(?P<release>\d+\.\d+)\.(?!dev)", is_hint=True),
    Cue(".sblock", r"<T>\.sblock\(", "0.24", "0.24", is_hint=True, unless="s_tir"),
    Cue(".allocate", r"\b(\w++) = <T>\.allocate\((?s:(?!\bdef |\b\1 =).){0,2000}?\b\1\[", last="0.9", is_hint=True),
    Cue(".handle", r"(?m)^\s*\w+: <T>\.handle\b[^\n=]*= ", last="0.24", is_hint=True),
    Cue(".let", r"<T>\.let\(", last="0.24", is_hint=True),
    Cue(
        ".call_tir",
        r"(?s)\bclass\b.*\n[ \t]+def (\w++)\(.*<R>\.call_tir\(\s*\1\s*,",
        "draft",
        "draft",
        True,
        unless="cls",
    ),
    Cue("axis_separators buffer_type", r"\b(?:axis_separators|buffer_type)\s*=", last="0.25", is_hint=True),
    Cue('"void"', r"dtype\s*=\s*\"void\"", last="0.25", is_hint=True),
    Cue("predicate", rf"\.v(?:load|store){_CALL}predicate\s*=", last="0.26", is_hint=True),
    Cue(".int64", _BUFFER_SHAPE + r"\"(\w+)\b(?s:.{0,4000}?)\b\1 = <T>\.int64\(\)", last="0.26", is_hint=True),
    Cue('.e4m3_float8 .e5m2_float8 "e4m3_float8" "e5m2_float8"', r"e\dm\d_float8", last="0.19", is_hint=True),
    Cue(
        ".call_llvm_intrin .call_llvm_pure_intrin",
        r"\"llvm\.[\w.]+\"\)?,\s*<T>\.uint32\(\d\)",
        last="0.21",
        is_hint=True,
    ),
    Cue("dev_type", r"\bdev_type\s*=\s*\d+,\s*dev_id\b", last="0.21", is_hint=True),
    Cue('"tir.noalias"', r"\"tir\.noalias\"\s*:", last="0.23", is_hint=True),
    Cue(".float32 .float16", r"<T>\.float\d+\(-?\d+\.0\)", "0.18", is_hint=True, printed=True),
    Cue(".float32 .float16", r"<T>\.float\d+\(-?\d+\)", last="0.17", is_hint=True, printed=True),
    Cue('"tir.noalias"', r"\"tir\.noalias\": <T>\.bool\(", last="0.20", is_hint=True, printed=True),
    Cue(".Object .Prim .prim_value", r"<R>\.(?:Object|Prim|prim_value)\b", last="0.25", is_hint=True, printed=True),
)
_HEADER_CUES = (
    Cue("", r"^# from tvm\.script import tir as \w+$", last="0.23"),
    Cue("", r"^# from tvm\.script import tirx as \w+$", "0.24"),
    Cue("", r"^# from tvm\.tirx\.layout import Axis$", "0.25"),
    Cue("", r"^# from typing import TypeVar$", "0.27"),
)
_HEADER = r"(?:[ \t]*+# from (?:tvm|typing)\b[^\n]*+\n)++"
_COMMENT_OR_STRING = r"""\#[^\n]*+|(?s:\"\"\".*?\"\"\"|'''.*?''')|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""


class _Text:
    """A span in which cues are looked for, outside the parts that are `other_python`."""

    def __init__(self, span: Span, other_python: Sequence[Span] = ()) -> None:
        self.span = span
        self.other_python = [part for part in other_python if part.source is span.source]
        self.text = span.text
        start = self.text.find("# from t")
        start = self.text.rfind("\n", 0, start) + 1 if start >= 0 else -1
        self.header = re.compile(_HEADER).match(self.text, start) if start >= 0 else None

    @cached_property
    def code(self) -> str:
        """The text with its comments and prose blanked, every string in double quotes, and nothing moved."""

        def blank(match: re.Match[str]) -> str:
            text = match[0]
            if text[0] == "#":
                return " " * len(text)
            is_word = len(text) < 60 and re.fullmatch(r"[\w.]*", text[1:-1])
            is_metadata = self.text.endswith("load_json(", 0, match.start())
            return text if is_metadata else f'"{text[1:-1] if is_word else " " * (len(text) - 2)}"'

        parts, position = [], 0
        for _, start, end in self.other_python:
            start, end = max(start - self.span.start, position), end - self.span.start
            parts += [self.text[position:start], " " * (end - start)]
            position = max(end, position)
        return re.sub(_COMMENT_OR_STRING, blank, "".join([*parts, self.text[position:]]))

    @cached_property
    def prefixes(self) -> dict[str, str]:
        aliases = re.findall(r"\b(tirx?|relax)[ \t]+as[ \t]+(\w+)", self.text)
        names = {
            "<T>": {"T", "tir", *[alias for module, alias in aliases if module != "relax"]},
            "<R>": {"R", *[alias for module, alias in aliases if module == "relax"]},
        }
        return {key: rf"(?<![\w.])(?:{'|'.join(sorted(found))})" for key, found in names.items()}

    def in_header(self) -> Iterable[tuple[Cue, Span]]:
        if self.header and not (self.text.count('"""', 0, self.header.start()) % 2):
            for line in re.finditer(r"#[^\n]*", self.header[0]):
                for cue in _HEADER_CUES:
                    if re.match(cue.pattern, line[0].rstrip()):
                        yield cue, self._place(self.header.start() + line.start(), self.header.start() + line.end())

    def find(self, cue: Cue) -> tuple[Cue, Span] | None:
        if cue.printed and not self.header:
            return None
        match = re.search(re.sub("<[TR]>", lambda key: self.prefixes[key[0]], cue.pattern), self.code)
        if match and (name := match.groupdict().get("release")):
            cue = cue._replace(first=name, last=name) if name in RELEASES else cue
        return match and (cue, self._place(*match.span("cue" if "cue" in match.re.groupindex else 0)))

    def _place(self, start: int, end: int) -> Span:
        return Span(self.span.source, self.span.start + start, self.span.start + end)


def _is_possible(cue: Cue, tokens: Container[str]) -> bool:
    def has(word: str) -> bool:
        return word in tokens or word.replace('"', "'") in tokens

    return any(map(has, cue.words.split())) and not (cue.unless and has(cue.unless))


def date(
    spans: Sequence[Span], tokens: Container[str], newest: str = _NEWEST, other_python: Sequence[Span] = ()
) -> Release:
    """The newest release that fits the cues in `spans`; no newer than `newest`, unless the cues say otherwise.

    `tokens` has every name, `.attribute` and string in the text, so most text is dated without being searched.
    """
    texts = [_Text(span, other_python) for span in spans]
    found = [place for text in texts for place in text.in_header()]
    cues = [cue for cue in _CUES if _is_possible(cue, tokens)]
    floor = max([_NAMES.index(cue.first) for cue, _ in found], default=0)
    # Only a cue that rules out the newest release can change the answer.
    doubts = [
        cue
        for cue in cues
        if (cue.last != _NEWEST or "(?P<release>" in cue.pattern)
        and not (cue.is_hint and _NAMES.index(cue.last) < floor)
    ]
    if newest == _NEWEST and all(cue.last == _NEWEST for cue, _ in found):
        if not any(text.find(cue) for cue in doubts for text in texts):
            return RELEASES[_NEWEST]
    found += [place for cue in cues for text in texts if (place := text.find(cue))]
    low, high = _bounds([(cue, span) for cue, span in found if not cue.is_hint])
    for hint in [Cue("", "", last=newest), *[cue for cue, _ in found if cue.is_hint]]:
        first, last = max(low, _NAMES.index(hint.first)), min(high, _NAMES.index(hint.last))
        if first <= last:
            low, high = first, last
    return RELEASES[_NAMES[high]]


def more_lenient(span: Span, tokens: Container[str], release: Release) -> Release | None:
    """For text under a printer's header: the newest release that fits it too, and checks less than `release` does."""
    lenient = next(name for name, other in RELEASES.items() if other.loosely_checked)
    if release.loosely_checked or not _Text(span).header:
        return None
    older = date([span], tokens, newest=lenient)
    return older if older.loosely_checked else None


def _bounds(found: list[tuple[Cue, Span]]) -> tuple[int, int]:
    if not found:
        return 0, len(_NAMES) - 1
    late, late_span = max(found, key=lambda place: _NAMES.index(place[0].first))
    early, early_span = min(found, key=lambda place: _NAMES.index(place[0].last))
    if _NAMES.index(late.first) > _NAMES.index(early.last):
        old, new = (" ".join(span.text.split()).rstrip("(")[:60] for span in (early_span, late_span))
        message = (
            f"this text mixes releases: `{old}` is from TVM {early.last} or earlier, "
            f"but `{new}` is from {late.first} or later"
        )
        hint = "write it for one release, or say which is meant with release= or --release"
        raise ScriptError([Diagnostic(message, early_span, hint, related=((f"{late.first} or later", late_span),))])
    return _NAMES.index(late.first), _NAMES.index(early.last)
