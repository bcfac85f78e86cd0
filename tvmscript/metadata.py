"""TVM's JSON graph, in which `metadata = tvm.ir.load_json(...)` holds tensors and long strings."""

from __future__ import annotations

import json
import struct
from collections.abc import Collection, Mapping
from math import prod
from typing import Any

import pybase64

from tvmscript import nodes as ir
from tvmscript.nodes.types import NARROW_FLOATS

# SaveDLTensor in tvm/runtime/tensor.h: magic, reserved, device type and id, ndim, and the dtype's code, bits and lanes.
_TENSOR_HEADER = struct.Struct("<QQiiiBBH")
_TENSOR_MAGIC = 0xDD5E40F096B4A13F
# DLDataTypeCode in dlpack.h.
_CODES = {
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "bool": 6,
    **{name: 7 + at for at, name in enumerate(NARROW_FLOATS)},
}
_STAND_IN = "<tensor>"
_FAMILIES = {code: name for name, code in _CODES.items()}


def _tensor_to_text(constant: ir.Constant) -> str:
    code = _CODES.get(constant.element) or _CODES[constant.element.rstrip("0123456789")]
    header = _TENSOR_HEADER.pack(
        _TENSOR_MAGIC, 0, 1, 0, len(constant.shape), code, ir.prim_type(constant.element).bits, 1
    )
    sizes = struct.pack(f"<{len(constant.shape) + 1}q", *constant.shape, len(constant.data))
    return pybase64.b64encode_as_string(header + sizes + constant.data)


def _tensor_from_text(text: str) -> ir.Constant:
    blob = pybase64.b64decode(text)
    magic, _, _, _, ndim, code, bits, _ = _TENSOR_HEADER.unpack_from(blob)
    *shape, size = struct.unpack_from(f"<{ndim + 1}q", blob, _TENSOR_HEADER.size)
    data = blob[_TENSOR_HEADER.size + 8 * (ndim + 1) :]
    if magic != _TENSOR_MAGIC or min(shape, default=0) < 0 or not size == len(data) == prod(shape) * ((bits + 7) // 8):
        raise ValueError("a tensor is damaged")
    dtype = "bool" if bits == 1 else _FAMILIES[code] + (str(bits) if code <= _CODES["bfloat"] else "")
    return ir.Constant(tuple(shape), ir.prim_type(dtype).dtype, data)


def encode(key: str, constants: Mapping[ir.Constant, int]) -> str:
    """A graph whose root maps `key` to a list with each constant at its index, written as a Python string.

    The tensors are long and need no escaping, so they are left for `with_tensors` to put into the finished text.
    """
    nodes: list[dict[str, Any]] = [{"type": "None"}]

    def add(kind: str, data: Any = None, **fields: Any) -> int:
        nodes.append({"type": kind, "data": {"span": 0, **fields} if fields else data})
        return len(nodes) - 1

    index_type = add("ir.PrimType", dtype="int64")
    entries = [0] * (max(constants.values()) + 1)
    for constant, index in constants.items():
        ndim = len(constant.shape)
        sizes = add("ffi.Array", [add("ir.IntImm", ty=index_type, value=add("int", size)) for size in constant.shape])
        shape = add("relax.expr.ShapeExpr", ty=add("relax.ShapeType", values=sizes, ndim=ndim), values=sizes)
        ty = add(
            "relax.TensorType", shape=shape, dtype=add("ir.PrimType", dtype=constant.element), vdevice=0, ndim=ndim
        )
        entries[index] = add(key, ty=ty, value=add("ffi.Tensor", _STAND_IN))
    root = add("ffi.Map", [add("ffi.String", key), add("ffi.Array", entries)])
    lines = ",\n".join(["    " + json.dumps(node) for node in nodes])
    graph = f'{{\n  "root_index": {root},\n  "nodes": [\n{lines}\n  ],\n  "metadata": {{"tvm_version": "0.27.0"}}\n}}'
    return '"""' + graph.replace('"', '\\"') + '"""'


def with_tensors(text: str, constants: Collection[ir.Constant]) -> str:
    """`text`, which opens with what `encode` wrote, made whole."""
    pieces = zip(text.split(_STAND_IN, len(constants)), [*map(_tensor_to_text, constants), ""])
    return "".join([part for pair in pieces for part in pair])


def _in_todays_form(graph: dict[str, Any]) -> dict[str, Any]:
    """Up to TVM 0.21, fields were strings under "attrs", a map listed its keys, and tensors stood apart."""
    nodes: list[dict[str, Any]] = []
    extra: list[dict[str, Any]] = []

    def add(kind: str, data: Any) -> int:
        extra.append({"type": kind, "data": data})
        return len(graph["nodes"]) + len(extra) - 1

    for node in graph["nodes"]:
        kind, fields, data = node["type_key"], node.get("attrs", {}), node.get("data", [])
        if "keys" in node:
            data = [index for key, value in zip(node["keys"], data) for index in (add("ffi.String", key), value)]
        elif kind.endswith("Constant"):
            data = {"value": add("ffi.Tensor", graph["b64ndarrays"][int(fields["data"])])}
        elif kind.endswith("String"):
            data = node.get("repr_str") or pybase64.b64decode(node.get("repr_b64", "")).decode()
        elif kind.endswith("StringImm"):
            # The field is the index of a string.
            data = {"value": int(fields["value"])}
        nodes.append({"type": kind, "data": data})
    return {"root_index": graph["root"], "nodes": nodes + extra}


def decode(text: str, cut_out: Mapping[str, str]) -> dict[str, list[ir.Expr | None]]:
    """The lists in a graph, by key. An entry that is neither a tensor nor a string is None.

    `cut_out` has the real text of each string for which the graph has only a stand-in.
    """
    graph = json.loads(text)
    if "root" in graph:
        graph = _in_todays_form(graph)
    nodes = graph["nodes"]
    done: dict[int, ir.Expr | None] = {}

    def entry(index: int) -> ir.Expr | None:
        kind, data = nodes[index]["type"], nodes[index].get("data")
        if isinstance(data, dict) and kind.endswith(("Constant", "GenericConst", "StringImm")):
            data = data.get("value", data.get("data"))
            if isinstance(data, int):
                kind, data = nodes[data]["type"], nodes[data].get("data")
        data = cut_out.get(data, data) if isinstance(data, str) else data
        if kind == "ffi.Tensor":
            return _tensor_from_text(data)
        return ir.StringImm(data) if isinstance(data, str) and kind.endswith(("String", "StringImm")) else None

    root = nodes[graph["root_index"]]["data"]
    return {
        nodes[key]["data"]: [done[at] if at in done else done.setdefault(at, entry(at)) for at in nodes[items]["data"]]
        for key, items in zip(root[::2], root[1::2])
    }
