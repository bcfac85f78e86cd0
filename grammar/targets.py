"""Targets, written as a dict or by the name of their kind."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.ops.values import as_attributes, as_text


def as_target(config: Any, host: Any = None) -> ir.Target:
    if isinstance(config, ir.Target):
        config = config.config
    entries = dict(as_attributes(config) or {}) if isinstance(config, dict) else {"kind": as_text(config)}
    if host := host or entries.get("host"):
        entries["host"] = as_target(host).config
    return ir.Target(entries)
