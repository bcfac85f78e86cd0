"""The modules that a file may import for its scripts, and the names that need no import."""

from __future__ import annotations

from typing import Any

from tvmscript.grammar.metadata import Metadata, load_json
from tvmscript.grammar.modules import I
from tvmscript.grammar.python_values import MATH, PYTHON_NAMES
from tvmscript.grammar.relax import R
from tvmscript.grammar.tir import T
from tvmscript.grammar.tir.tiles import AXES
from tvmscript.grammar.values import MISSING, Namespace
from tvmscript.nodes.arithmetic import as_scalar
from tvmscript.ops.devices import DEVICE_TYPES
from tvmscript.ops.values import as_text


def _namespace(name: str, fallback: Namespace | None = None, **members: Any) -> Namespace:
    namespace = Namespace(name, lambda key: fallback and (fallback.members.get(key) or fallback.find(key)))
    namespace.members.update(members)
    return namespace


_DIALECTS = {"tir": T, "tirx": T, "relax": R, "ir": I, "ir_module": I.members["ir_module"]}
_SCRIPT = _namespace(
    "tvm.script",
    ty=T,
    parser=_namespace("tvm.script.parser", **_DIALECTS),
    ir_builder=_namespace("tvm.script.ir_builder", **_DIALECTS),
    **_DIALECTS,
)
_LAYOUT = _namespace(
    "tvm.tirx.layout", Axis=AXES, **{name: T.members[name] for name in ("S", "R", "TileLayout", "ComposeLayout")}
)
_TVM = _namespace(
    "tvm",
    script=_SCRIPT,
    tir=T,
    tirx=_namespace("tvm.tirx", T, layout=_LAYOUT, op=T),
    relax=_namespace("tvm.relax", R, op=R),
    target=_namespace("tvm.target", Target=T.members["target"]),
    ir=_namespace("tvm.ir", I),
)
_TVM.members.update({name: R.members[name] for name in ("device", *DEVICE_TYPES)})
_TVM.part("tirx").define("const")(
    lambda reader, value, dtype=None: T.member(dtype).function(reader, value) if dtype else as_scalar(value)
)
_TVM.part("ir").define("load_json")(load_json)
_TVM.part("ir").part("Op").define("get")(lambda reader, name: as_text(name))
_TVM.part("ir").members["VDevice"] = I.members["vdevice"]
_TVM.part("runtime").define("convert")(lambda reader, value: value)
MODULES = _namespace(
    "", tvm=_TVM, tvmscript=_SCRIPT, math=MATH, typing=_namespace("typing", TypeVar=PYTHON_NAMES["TypeVar"])
)
PREDEFINED = {
    **PYTHON_NAMES,
    **{"T": T, "R": R, "I": I, "Tx": T.members["tile"], "Axis": AXES, "tvm": _TVM, "metadata": Metadata({})},
    **{"tir": T, "ty": T, "tirx": _TVM.members["tirx"], "relax": _TVM.members["relax"]},
}


def predefined(name: str) -> Any:
    return PREDEFINED.get(name, MISSING)
