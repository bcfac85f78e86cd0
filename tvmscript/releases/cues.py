"""What in a text tells its release."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript.releases.table import RELEASES

_NEWEST, *_, _OLDEST = RELEASES


class Cue(NamedTuple):
    """Text that only the releases from `first` to `last` write.

    It is looked for only if one of `words` is a token of the text, and `unless` is not. In `pattern`, `<T>` and `<R>`
    are the namespaces under any of their names. A hint yields to the cues before it; `printed` ones count only under
    a printer's header, since people write them in any release. A `"` in a pattern is either kind of quote.
    The group `cue` narrows what is shown, `release` names one, and `member` must be the name of a method.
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
    return Cue(names, rf"(?:{names.replace(' ', '|')})\s*=(?!=)", first, last)


_IMPORT = r"from\s+(?:tvm\.script(?:\.parser)?|tvmscript)\s+import\b(?:\s*\([^)]*?|[^\n]*?)\b{0}\b(?:\s+as\s+\w+)?"
_IMPORT += r"|(?:import|from)\s+(?:tvm\.script|tvmscript)\.{0}\b"
_CALL = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*?"
_BUFFER_SHAPE = r"<T>\.Buffer\(\((?:[^()\"]|\([^()]*+\))*+"

CUES = (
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
    Cue("assert", r"assert\b[^\n]*,\s*\(\s*\"\w+\",\s*\[", "0.24"),
    _keywords("s_tir", "0.25"),
    Cue(".let", r"<T>\.let\s*[\[=]", "0.25"),
    Cue(".attr", r"<T>\.attr\(\s*\{[^{}]*+\}\s*\)", "0.25"),
    Cue("Axis", r"from tvm\.tirx\.layout import\b", "0.25"),
    _keywords("out_sinfo sinfo_args is_size_var", last="0.25"),
    Cue("tir_vars", r"(?P<cue>tir_vars\s*=)\s*(?:<R>\.shape\b|[(\[])", last="0.25"),
    Cue(".Prim", r"<R>\.Prim\([^()]*?\bvalue\s*=", last="0.25"),
    _members("<T>", "ret", last="0.25"),
    _keywords("out_ty ty_args", "0.26"),
    _members("<R>", "Any", "0.26"),
    Cue(".Buffer", _BUFFER_SHAPE + r"\"", "0.26"),
    # Other Python has TypeVars too, so these are only hints.
    Cue("TypeVar .TypeVar", r"TypeVar\(\s*\"\w+\"\s*\)", "0.27", is_hint=True),
    Cue("[", r"@(?:<T>\.prim_func|<R>\.function)\b[^\n]*\s*def \w+\s*\[", "0.27"),
    Cue('"ir.GenericConst"', r"\[\"ir\.GenericConst\"\]", "0.27"),
    Cue('"relax.expr.Constant"', r"\[\"relax\.expr\.Constant\"\]", last="0.26"),
    Cue(".compose_op", r"with [\w.]+\.compose_op\b", "0.25", "0.26"),
    Cue('"tirx.StringImm"', r"\[\"tirx\.StringImm\"\]", "0.24", "0.26"),
    Cue(".func_attr", r"\"tirx\.\w+\"\s*:", "0.24", is_hint=True),
    Cue(".load_json", r"tvm_version\\?\": ?\\?\"(?P<release>\d+\.\d+)\.(?!dev)", is_hint=True),
    Cue(".sblock", r"<T>\.sblock\(", "0.24", "0.24", is_hint=True, unless="s_tir"),
    Cue(".allocate", r"(\w++) = <T>\.allocate\((?s:(?!\bdef |\b\1 =).){0,2000}?\b\1\[", last="0.9", is_hint=True),
    Cue(".handle", r": <T>\.handle(?:\([^()]*\))? = ", last="0.24", is_hint=True),
    Cue(".let", r"<T>\.let\(", last="0.24", is_hint=True),
    Cue(
        ".call_tir",
        r"<R>\.call_tir\(\s*(?P<member>\w++)\s*,",
        "draft",
        "draft",
        True,
        unless="cls",
    ),
    Cue("axis_separators buffer_type", r"(?:axis_separators|buffer_type)\s*=", last="0.25", is_hint=True),
    Cue('"void"', r"(?:out_)?dtype\s*=\s*\"void\"", last="0.25", is_hint=True),
    Cue("predicate", rf"\.v(?:load|store){_CALL}predicate\s*=", last="0.26", is_hint=True),
    Cue("T.int64()", _BUFFER_SHAPE + r"\"(\w+)\b(?s:.{0,4000}?)\b\1 = <T>\.int64\(\)", last="0.26", is_hint=True),
    Cue('.e4m3_float8 .e5m2_float8 "e4m3_float8" "e5m2_float8"', r"(?:\.|\")e\dm\d_float8", last="0.19", is_hint=True),
    Cue(
        ".call_llvm_intrin .call_llvm_pure_intrin",
        r"\"llvm\.[\w.]+\"\)?,\s*<T>\.uint32\(\d\)",
        last="0.21",
        is_hint=True,
    ),
    Cue("dev_type", r"dev_type\s*=\s*\d+,\s*dev_id\b", last="0.21", is_hint=True),
    Cue('"tir.noalias"', r"\"tir\.noalias\"\s*:", last="0.23", is_hint=True),
    Cue(".float32 .float16", r"<T>\.float\d+\(-?\d+\.0\)", "0.18", is_hint=True, printed=True),
    Cue(".float32 .float16", r"<T>\.float\d+\(-?\d+\)", last="0.17", is_hint=True, printed=True),
    Cue('"tir.noalias"', r"\"tir\.noalias\": <T>\.bool\(", last="0.20", is_hint=True, printed=True),
    Cue("T.int64()", r"<R>\.Tensor\(\((?:\d+, )*\"\w+\"", last="0.26", is_hint=True, printed=True),
    Cue(".Object .Prim .prim_value", r"<R>\.(?:Object|Prim|prim_value)\b", last="0.25", is_hint=True, printed=True),
)
# These patterns are plain text.
HEADER_CUES = (
    Cue("", "# from tvm.script import tir as ", last="0.23"),
    Cue("", "# from tvm.script import tirx as ", "0.24"),
    Cue("", "# from tvm.tirx.layout import Axis", "0.25"),
    Cue("", "# from typing import TypeVar", "0.27"),
)
