"""Telling the release of a text from its cues."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from tvmscript.errors import Diagnostic, ScriptError, Source, Span
from tvmscript.releases.cues import CUES, HEADER_CUES, Cue
from tvmscript.releases.features import Release
from tvmscript.releases.table import NEWEST, RELEASES

_AGES = {name: age for age, name in enumerate(RELEASES)}
_CUES_BY_WORD: dict[str, list[int]] = {}
for _position, _cue in enumerate(CUES):
    for _word in {*_cue.words.split(), *_cue.words.replace('"', "'").split()}:
        _CUES_BY_WORD.setdefault(_word, []).append(_position)
_HEADER = re.compile(r"(?:[ \t]*+# from (?:tvm|typing)\b[^\n]*+\n)++")
_COMMENT_OR_STRING = (
    r"""\#[^\n]*+|(?s:\"\"\"(?:[^"]++|"(?!""))*+\"\"\"|'''.*?''')|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
)

Found = tuple[Cue, Span]
OtherPython = Callable[[Source], Iterable[Span]]


@cache
def _compiled(pattern: str, tir: str, relax: str) -> re.Pattern[str]:
    """A namespace at the start is left for the caller to check, since a literal start makes a search much faster."""
    pattern = re.sub(r'\\"', "[\"']", re.sub("^<[TR]>", "", pattern).replace('[^()\\"]', "[^()\\x22']"))
    return re.compile(pattern.replace("<T>", rf"(?:{tir})").replace("<R>", rf"(?:{relax})"))


class _Text:
    """A span in which cues are looked for. It is scanned for comments and strings only as far as the last candidate."""

    def __init__(self, span: Span, other_python: OtherPython | None) -> None:
        self.source, self.start, self.end = span
        self.text = self.source.text
        self._other_python = other_python
        self._quoted: list[tuple[int, int]] = [(-1, -1)]
        first = self.text.find("# from t", self.start, self.end)
        line = self.text.rfind("\n", 0, first) + 1
        self.header = _HEADER.match(self.text, line) if first >= 0 else None

    @cached_property
    def _unscanned(self) -> Iterator[re.Match[str]]:
        return re.compile(_COMMENT_OR_STRING).finditer(self.text, self.start, self.end)

    @cached_property
    def _ignored(self) -> list[tuple[int, int]]:
        return [(-1, -1), *[span[1:] for span in (self._other_python(self.source) if self._other_python else ())]]

    @cached_property
    def _prefixes(self) -> tuple[str, str]:
        imports = "\n".join(re.findall(r"import\b(?:\s*\([^)]*|[^\n]*)", self.text))
        tir, relax = (re.findall(rf"\b{module}\s+as\s+(\w+)", imports) for module in ("tirx?", "relax"))
        return "|".join(["T", "tir", *tir]), "|".join(["R", *relax])

    @cached_property
    def _methods(self) -> set[str]:
        return set(re.findall(r"[ \t]def (\w+)", self.text))

    def _is_quoted(self, position: int) -> bool:
        """Whether `position` is in a comment or a string, past the character that opens it."""
        while self._quoted[-1][0] < position and (match := next(self._unscanned, None)):
            self._quoted.append(match.span())
        return position < self._quoted[bisect_right(self._quoted, (position, -1)) - 1][1]

    def in_header(self) -> Iterator[Found]:
        if self.header and not self._is_quoted(self.header.start()):
            for cue in HEADER_CUES:
                if (start := self.text.find(cue.pattern, *self.header.span())) >= 0:
                    yield cue, Span(self.source, start, self.text.index("\n", start))

    def find(self, cue: Cue) -> Found | None:
        if cue.printed and not self.header:
            return None
        tir, relax = self._prefixes
        owners = {"<T>": tir, "<R>": relax}.get(cue.pattern[:3], "")
        for match in _compiled(cue.pattern, tir, relax).finditer(self.text, self.start, self.end):
            start, end = match.span("cue" if "cue" in match.re.groupindex else 0)
            before = re.search(r"[\w.]*\Z", self.text[max(0, match.start() - 40) : match.start()])[0]  # type: ignore[index]
            is_mid_word = match[0][0].isalnum() and before.rpartition(".")[2]
            if before not in owners.split("|") if owners else is_mid_word:
                continue
            if "member" in match.re.groupindex and match["member"] not in self._methods:
                continue
            if name := match.groupdict().get("release"):
                cue = cue._replace(first=name, last=name) if name in RELEASES else cue
            elif self._is_quoted(start) or start < self._ignored[bisect_right(self._ignored, (start + 1, -1)) - 1][1]:
                continue
            return cue, Span(self.source, start - len(before) * bool(owners), end)
        return None


def date(
    spans: Sequence[Span], tokens: Mapping[str, Any], newest: str = NEWEST.name, other_python: OtherPython | None = None
) -> Release:
    """The newest release that fits the cues in `spans`; no newer than `newest`, unless the cues say otherwise.

    `tokens` has every name, `.attribute` and string in the text, so that few cues need to be searched for.
    Lines that are `other_python` do not count.
    """
    texts = [_Text(span, other_python) for span in spans]
    present = {position for word in tokens.keys() & _CUES_BY_WORD.keys() for position in _CUES_BY_WORD[word]}
    cues = [cue for position in sorted(present) if (cue := CUES[position]).unless not in tokens]

    def find(cue: Cue) -> Found | None:
        return next(filter(None, (text.find(cue) for text in texts)), None)

    found = [place for text in texts for place in text.in_header()]
    found += filter(None, [find(cue) for cue in cues if not cue.is_hint and _AGES[cue.last]])
    young = max([_AGES[cue.last] for cue, _ in found], default=0)
    old = min([_AGES[cue.first] for cue, _ in found], default=len(_AGES))
    hints = [cue for cue in cues if cue.is_hint]
    # What shows that text is recent matters only beside something that may show it to be old.
    if not young and newest == NEWEST.name and not any(_may_age(cue, old) and find(cue) for cue in hints):
        return NEWEST
    for cue in cues:
        if not cue.is_hint and not _AGES[cue.last] and _AGES[cue.first] < old and (place := find(cue)):
            found.append(place)
            old = _AGES[cue.first]
    if young > old:
        raise _contradiction(found)
    young = max(young, _AGES[newest]) if _AGES[newest] <= old else young
    for cue in hints:
        narrows = young < _AGES[cue.last] <= old or young <= _AGES[cue.first] < old or "<release>" in cue.pattern
        if narrows and (place := find(cue)):
            first, last = min(old, _AGES[place[0].first]), max(young, _AGES[place[0].last])
            old, young = (first, last) if last <= first else (old, young)
    return list(RELEASES.values())[young]


def _may_age(hint: Cue, oldest_age: int) -> bool:
    return 0 < _AGES[hint.last] <= oldest_age or "<release>" in hint.pattern


def _contradiction(found: list[Found]) -> ScriptError:
    late, late_span = min(found, key=lambda place: _AGES[place[0].first])
    early, early_span = max(found, key=lambda place: _AGES[place[0].last])
    old, new = (" ".join(span.text.split()).rstrip("(")[:60] for span in (early_span, late_span))
    message = (
        f"this text mixes releases: `{old}` is from TVM {early.last} or earlier, "
        f"but `{new}` is from {late.first} or later"
    )
    hint = "write it for one release, or say which is meant with release= or --release"
    return ScriptError([Diagnostic(message, early_span, hint, related=((f"{late.first} or later", late_span),))])


def more_lenient(span: Span, tokens: Mapping[str, Any], release: Release) -> Release | None:
    """The newest release that fits too and checks less than `release`, for text that is printed or looks that old."""
    lenient = next(name for name, other in RELEASES.items() if other.loosely_checked)
    if release.loosely_checked or not (_Text(span, None).header or ".var" in tokens or ".realize" in tokens):
        return None
    older = date([span], tokens, newest=lenient)
    return older if older.loosely_checked else None
