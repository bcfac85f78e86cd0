"""Targets, written as a dict, a kind, a tag or a string of options, and completed with the defaults of their kind.

What TVM asks of the machine that it runs on (a GPU's architecture, LLVM's triple, a CPU's features) stays unsaid,
so that a printed script still means that machine to whoever loads it.
"""

from __future__ import annotations

import json
import shlex
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, did_you_mean
from tvmscript.ops.values import as_attributes, as_sequence, as_text


def _gpu(api: str, threads: int, warp: int, **others: Any) -> dict[str, Any]:
    return {"keys": (api, "gpu"), "max_num_threads": threads, "thread_warp_size": warp, **others}


def _block(shared_memory: int, threads: int = 256) -> dict[str, int]:
    return {"max_shared_memory_per_block": shared_memory, "max_threads_per_block": threads}


_IMAGES = {"image_base_address_alignment": 64, "texture_depth_limit": 2048, "texture_spatial_limit": 16384}

_KINDS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("llvm", "c", "cuda_host", "stackvm", "hybrid"), {"keys": ("cpu",)}),
    **dict.fromkeys(("ext_dev", "composite", "trn"), {"keys": ()}),
    "test": {"keys": (), "feature.is_test": True},
    "hexagon": {"keys": ("hexagon", "cpu")},
    "cuda": _gpu("cuda", 1024, 32),
    "nvptx": _gpu("cuda", 1024, 32, mtriple="nvptx64-nvidia-cuda"),
    "rocm": _gpu("rocm", 256, 64, mtriple="amdgcn-amd-amdhsa-hcc", **_block(65536)),
    "metal": _gpu("metal", 256, 16, max_function_args=31, **_block(32768)),
    "opencl": _gpu("opencl", 256, 1, max_function_args=128, **_block(16384), **_IMAGES),
    "vulkan": _gpu("vulkan", 256, 1, max_threads_per_block=256, supports_float32=True, supports_int32=True),
    "webgpu": _gpu("webgpu", 256, 1, max_shared_memory_per_block=32768, supports_subgroups=False),
}


def _nvidia(arch: str, names: str, l2_megabytes: int = 0) -> dict[str, dict[str, Any]]:
    config = {"kind": "cuda", "arch": arch, "registers_per_block": 65536, **_block(49152, 1024)}
    cache = {"l2_cache_size_bytes": l2_megabytes << 20} if l2_megabytes else {}
    return {f"nvidia/{name}": config | cache for name in names.split()}


_TAGS = {
    **_nvidia("sm_70", "nvidia-v100"),
    **_nvidia("sm_75", "nvidia-t4 geforce-rtx-2080-ti"),
    **_nvidia("sm_80", "nvidia-a100", 40),
    **_nvidia("sm_86", "nvidia-a10 nvidia-a10g nvidia-a40"),
    **_nvidia("sm_86", "geforce-rtx-3070 geforce-rtx-3080 geforce-rtx-3090 geforce-rtx-3090-ti"),
    **_nvidia("sm_89", "geforce-rtx-4090", 72),
    **_nvidia("sm_90a", "nvidia-h100", 50),
    **_nvidia("sm_100a", "nvidia-b100", 50),
    "qcom/adreno-opencl": {"kind": "opencl", "device": "adreno"},
}
"""The common tags. Any other stays a tag, for TVM to look up."""

_LIST_OPTIONS = frozenset({"keys", "libs", "mattr", "cl-opt", "llvm-options"})
_TEXT_OPTIONS = frozenset({"arch", "device", "mabi", "march", "mcpu", "model", "mtriple", "tag"})
_SWITCHES = ("supports_", "fast-math")


def as_target(config: Any, host: Any = None) -> ir.Target:
    if isinstance(config, ir.Target):
        config = config.config
    given = config if isinstance(config, dict) else target_entries(as_text(config).strip())
    entries = as_attributes(given, ir.INT32) or {}
    if host := host or entries.get("host"):
        entries["host"] = as_target(host).config
    # What a printer wrote is complete by the standards of its own release.
    return ir.Target(entries if entries.keys() >= {"kind", "keys", "tag"} else _completed(entries))


def _completed(entries: dict[str, Any]) -> dict[str, Any]:
    if "kind" not in entries:
        if "tag" not in entries:
            raise Mistake('a target needs a "kind"', 'for example {"kind": "llvm"}')
        entries = _TAGS.get(as_text(entries["tag"]), {}) | entries
    if "kind" not in entries or not (defaults := _KINDS.get(as_text(entries["kind"]))):
        return entries
    device = [as_text(entries["device"])] if "device" in entries else []
    keys = [*map(as_text, as_sequence(entries["keys"])), *device] if "keys" in entries else [*device, *defaults["keys"]]
    if entries.get("supports_subgroups") is True:
        defaults = defaults | {"thread_warp_size": 32}
    return {"tag": "", **defaults, **entries, "keys": tuple(dict.fromkeys(keys))}


def target_entries(text: str) -> dict[str, Any]:
    try:
        if text.startswith("{"):
            return dict(json.loads(text))
        kind, *options = shlex.split(text) or [""]
    except (ValueError, RecursionError) as failure:
        raise Mistake(f"this target cannot be read: {failure}") from None
    if "/" in kind and not options:
        return _TAGS.get(kind) or {"tag": kind}
    if kind not in _KINDS:
        raise Mistake(f"unknown kind of target {kind!r}", did_you_mean(kind, _KINDS))
    entries: dict[str, Any] = {"kind": kind}
    key = None
    for option in options:
        if option.startswith("-"):
            key, has_value, value = option.lstrip("-").partition("=")
            entries[key], key = (_option(key, value), None) if has_value else (True, key)
        elif key:
            entries[key], key = _option(key, option), None
        else:
            raise Mistake(f"a target's options are written like -mcpu=name, not {option!r}")
    return entries


def _option(key: str, value: str) -> Any:
    if key in _LIST_OPTIONS:
        return value.split(",")
    if key.startswith(_SWITCHES):
        return value.lower() not in ("0", "false")
    return int(value) if value.isdecimal() and len(value) < 20 and key not in _TEXT_OPTIONS else value
