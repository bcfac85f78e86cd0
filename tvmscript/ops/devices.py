"""Virtual devices and meshes, which scripts name by their place in the module's global infos."""

from __future__ import annotations

import re
from contextvars import ContextVar
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.values import as_int, as_text, expected

GLOBAL_INFOS: ContextVar[dict[str, tuple[ir.Node, ...]]] = ContextVar("global_infos")
"""Those of the module that is being read."""

# DLDeviceType in dlpack.h.
DEVICE_TYPES = {
    **{"cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "vpi": 9, "rocm": 10, "ext_dev": 12},
    **{"webgpu": 15, "hexagon": 16},
}


class Device(NamedTuple):
    """A physical device, as `R.device` gives it."""

    device_type: int
    index: int  # type: ignore[assignment]


def device(device_type: Any, index: Any = None) -> Device:
    """The device with a DLPack type code, or a name such as "cuda" or "cuda:1"."""
    if isinstance(device_type, str):
        name, _, number = device_type.partition(":")
        if name not in DEVICE_TYPES or not re.fullmatch(r"[0-9]{0,9}", number):
            raise Mistake(f"{device_type!r} does not name a device", f"the kinds are: {', '.join(DEVICE_TYPES)}")
        device_type, index = DEVICE_TYPES[name], int(number) if number else index
    return Device(as_int(device_type), as_int(index or 0))


def as_device(value: Any) -> Device:
    if not isinstance(value, Device):
        raise expected("a device such as R.cpu()", value)
    return value


def labelled(key: str, infos: tuple[Any, ...]) -> tuple[ir.Node, ...]:
    """One list of global infos, each with the label by which types refer to it."""
    result: list[ir.Node] = []
    kinds: list[Any] = []
    for index, info in enumerate(infos):
        if isinstance(info, ir.VDevice) and info.target:
            kind = info.target.config.get("kind")
            info = info.replace(label=f"{kind}:{kinds.count(kind)}")
            kinds.append(kind)
        elif isinstance(info, ir.DeviceMesh):
            info = info.replace(label=f"{key}[{index}]")
        result.append(info)
    return tuple(result)


def _declared(cls: type[ir.VDevice | ir.DeviceMesh]) -> list[Any]:
    return [info for infos in GLOBAL_INFOS.get({}).values() for info in infos if isinstance(info, cls)]


def as_vdevice(value: Any) -> ir.VDevice:
    """The device written as "kind", "kind:index" or "kind:index:scope"; the kind "vdevice" counts them all."""
    if isinstance(value, ir.VDevice):
        return value
    if not (match := re.fullmatch(r"(\w+)(?::(-?\d{1,9})(?::(.*))?)?", as_text(value))):
        raise Mistake(f"{value!r} does not name a virtual device", 'write it like "cuda:0"')
    kind, index, scope = match.groups()
    label = f"{kind}:{int(index or 0)}"
    declared = _declared(ir.VDevice)
    for position, known in enumerate(declared):
        if label in (known.label, f"vdevice:{position}"):
            return known if scope in (None, known.scope) else known.replace(scope=scope)  # type: ignore[no-any-return]
    if declared and index != "-1":
        raise Mistake(f"the module declares no virtual device {label!r}", "list it in I.module_global_infos")
    # A function printed without its module keeps the name of its device, and nothing more.
    return ir.VDevice(None, 0, scope or "global", label)


def vdevice_at(index: ir.Expr) -> ir.VDevice | None:
    """The module's virtual device with this index, if it has one."""
    declared = _declared(ir.VDevice)
    return declared[index.value] if isinstance(index, ir.IntImm) and 0 <= index.value < len(declared) else None


def as_mesh(value: Any) -> ir.DeviceMesh:
    if isinstance(value, ir.DeviceMesh):
        return value
    for mesh in _declared(ir.DeviceMesh):
        if mesh.label == as_text(value):
            return mesh  # type: ignore[no-any-return]
    raise Mistake(f"the module declares no device mesh {value!r}", "list it in I.module_global_infos")


def as_placement(value: Any) -> str:
    """A placement in its printed form, such as "S[0], R"."""
    parts = re.findall(r"R|S\[\d+\]|[^\s,]", as_text(value))
    if any(len(part) == 1 and part != "R" for part in parts):
        raise Mistake(f"{value!r} is not a placement", 'write it like "S[0], R"')
    return ", ".join(parts)
