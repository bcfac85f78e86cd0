"""The options of `script()`, under the names that TVM gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tvmscript.nodes import AccessPath


class Options(NamedTuple):
    name: str | None = None
    show_meta: bool = False
    ir_prefix: str = "I"
    tir_prefix: str = "T"
    relax_prefix: str = "R"
    module_alias: str = "cls"
    buffer_dtype: str = "float32"
    int_dtype: str = "int32"
    float_dtype: str = "void"
    verbose_expr: bool = False
    indent_spaces: int = 4
    print_line_numbers: bool = False
    num_context_lines: int = -1
    syntax_sugar: bool = True
    show_object_address: bool = False
    show_all_ty: bool = True
    use_pep695: bool = False
    line_width: int | None = None
    hide_inferred: bool = False
    for_people: bool = False
    path_to_underline: Sequence[AccessPath] | None = None
    path_to_annotate: Mapping[AccessPath, str] | None = None
    obj_to_underline: Sequence[Any] | None = None
    obj_to_annotate: Mapping[Any, str] | None = None

    @property
    def needs_places(self) -> bool:
        return bool(self.path_to_underline or self.path_to_annotate or self.obj_to_underline or self.obj_to_annotate)


_DEFAULTS = Options()
_EXTRA_CONFIG = {
    **{"tirx.prefix": "tir_prefix", "relax.prefix": "relax_prefix", "relax.show_all_ty": "show_all_ty"},
    **{"script.use_pep695": "use_pep695", "relax.use_pep695": "use_pep695", "tirx.buffer_dtype": "buffer_dtype"},
}


def make_options(extra_config: Mapping[str, Any] | None = None, **given: Any) -> Options:
    if not given and not extra_config:
        return _DEFAULTS
    given |= {_EXTRA_CONFIG.get(key, key): value for key, value in (extra_config or {}).items()}
    for key in given.keys() - set(Options._fields):
        raise TypeError(f"script() has no option {key!r}; its options are: {', '.join(Options._fields)}")
    options = Options(**given)
    if options.indent_spaces < 1:
        raise ValueError("indent_spaces must be at least 1")
    if options.line_width is not None and options.line_width < 1:
        raise ValueError("line_width must be at least 1")
    return options
