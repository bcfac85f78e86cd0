"""Targets as they could be written up to TVM 0.23: like a command line."""

from __future__ import annotations

import shlex
from typing import Any

_LISTS = ("keys", "mattr", "libs", "cl-opt")
_TEXTS = ("mcpu", "model", "arch", "tag", "device", "mabi", "march")
_FLAGS = ("system-lib", "link-params", "unpacked-api", "fast-math")


def target_options(line: str) -> dict[str, Any]:
    """The dict for a target such as "llvm -mcpu=x -mattr=+a,+b"."""
    kind, *words = shlex.split(line)
    config: dict[str, Any] = {"kind": kind}
    while words:
        key, has_value, value = words.pop(0).lstrip("-").partition("=")
        if not has_value:
            value = words.pop(0) if words and not words[0].startswith("-") else "1"
        if key in _LISTS:
            config[key] = value.split(",")
        elif key == "host":
            config[key] = target_options(value)
        elif key.startswith(("supports_", *_FLAGS)):
            config[key] = value.lower() in ("1", "true")
        else:
            config[key] = int(value) if value.isdecimal() and key not in _TEXTS else value
    return config
