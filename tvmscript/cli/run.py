"""`tvmscript run`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend import Program
from tvmscript.backend.program import as_module
from tvmscript.cli import FINE, UsageError, ending_at_ctrl_c
from tvmscript.cli.choosing import add_script_options, chosen_script, entry_of, listed
from tvmscript.cli.files import check_not_overwritten
from tvmscript.cli.options import add_input_options
from tvmscript.errors import did_you_mean, printable
from tvmscript.inputs import Runnable, make_inputs, outputs
from tvmscript.nodes.tensors import numpy_dtype

_MOST_ELEMENTS_SHOWN = 8
_ELEMENTS_PER_SLICE = 2**20


def configure(parser: ArgumentParser) -> None:
    add_script_options(parser, "the function to run: main, or Module.main (default: the last module's entry)")
    add_input_options(parser)
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="a .npy file for a parameter (the next one, without NAME), a .npz file for several, or NAME=NUMBER",
    )
    parser.add_argument("-o", "--output", metavar="PATH", help="save the outputs in this .npz file")


@ending_at_ctrl_c()
def main(arguments: Namespace) -> int:
    label, script, name = chosen_script(arguments)
    module = as_module(script)
    name = name or entry_of(module)
    function = module[name]
    if not isinstance(function, Runnable):
        raise UsageError(f"`{name}` only names a packed function, so it has no inputs to make up")
    check_not_overwritten(arguments.output, arguments.file, *[i.split("=", 1)[-1] for i in arguments.input])
    given = _given(arguments.input, function)
    asked = dict(arguments.sizes)
    inputs, sizes = make_inputs(function, asked, arguments.seed, given)
    _check_names(asked, list(sizes), "size")
    made = f" on inputs from seed {arguments.seed}" if any(p.name not in given for p in function.params) else ""
    print(printable(f"running {label}{f'.{name}' if script is module else ''}{made}"))
    if sizes:
        print(printable("sizes: " + ", ".join([f"{size} = {value}" for size, value in sizes.items()])), flush=True)
    results = outputs(function, inputs, Program(module)[name](*inputs))
    only_read = _only_read(function)
    results = {key: array for key, array in results.items() if key not in only_read}
    for key, array in results.items():
        print(printable(f"{key}: {summary(array)}"))
    if not results:
        print("no outputs")
    if arguments.output:
        _save(arguments.output, results)
    return FINE


def _check_names(names: Iterable[str], known: list[str], kind: str) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"the function has no {kind} `{name}`; {did_you_mean(name, known) or listed(known)}")


def _only_read(function: Runnable) -> set[str]:
    """The buffers that a PrimFunc neither stores into nor hands on."""
    if isinstance(function, ir.Function):
        return set()
    written: set[Any] = set()
    for item in ir.walk(function.body):
        if isinstance(item, ir.BufferStore | ir.BufferData):
            written.add(item.buffer)
        elif isinstance(item, ir.MatchBuffer):
            written.add(item.source.buffer)
        elif isinstance(item, ir.PrimCall | ir.TileCall) and not ir.same(getattr(item, "op", ""), "if_then_else"):
            is_address = item.op == "address_of"
            written.update(
                [getattr(a, "buffer", a) for a in item.args if is_address or not isinstance(a, ir.BufferLoad)]
            )
    return {param.name for param in function.params if param not in written}


def _given(options: Sequence[str], function: Runnable) -> dict[str, Any]:
    params = {param.name: param for param in function.params}
    given: dict[str, Any] = {}
    unnamed = []
    for option in options:
        name, equals, source = option.partition("=")
        if not equals or Path(option).is_file():
            name, source = "", option
        value = _load(source)
        if name and isinstance(value, dict):
            if len(value) != 1:
                raise UsageError(f"{source} holds {len(value)} arrays; give it without `{name}=`")
            (value,) = value.values()
        if name or isinstance(value, dict):
            given |= {name: value} if name else value
        else:
            unnamed.append(value)
    _check_names(given, list(params), "parameter")
    free = [name for name in params if name not in given]
    if len(unnamed) > len(free):
        raise UsageError(f"there are more inputs than the function's {len(params)} parameters")
    return {name: _fitted(value, params[name]) for name, value in (given | dict(zip(free, unnamed))).items()}


def _load(source: str) -> Any:
    if source.lower() in ("true", "false"):
        return source.lower() == "true"
    for number in (int, float):
        try:
            return number(source)
        except ValueError:
            pass
    try:
        loaded = np.load(source, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, BadZipFile, MemoryError):
        raise UsageError(f"{source} is not a .npy or .npz file of numbers") from None


def _fitted(value: Any, param: ir.Var | ir.Buffer) -> Any:
    """What a file holds, in the form that the parameter takes."""
    if not isinstance(value, np.ndarray):
        return value
    ty = param.element.element if isinstance(param, ir.Buffer) else param.ty
    if isinstance(ty, ir.PrimType | ir.TensorType) and ty.dtype and value.dtype.kind == "V":
        # NumPy saves bfloat16 and float8 as plain bytes.
        dtype = numpy_dtype(ty.dtype)
        value = value.view(dtype) if dtype.isbuiltin != 1 and dtype.itemsize == value.itemsize else value
    if isinstance(ty, ir.ShapeType) and value.ndim == 1:
        return tuple(value.tolist())
    return value.item() if isinstance(param.ty, ir.PrimType) and value.size == 1 else value


def summary(array: Any) -> str:
    """The dtype and shape, then the elements if they are few, else the range and mean of the finite ones."""
    if array.dtype.kind == "U":
        return repr(array.item())
    heading, flat = f"{array.dtype} {array.shape}", array.reshape(-1)
    if flat.size <= _MOST_ELEMENTS_SHOWN:
        elements = ", ".join(map(_number, flat.tolist()))
        return f"{heading}  {f'[{elements}]' if array.shape else elements}"
    if array.dtype.kind == "b":
        return f"{heading}  {np.count_nonzero(flat)} of {flat.size} true"
    ends, total, finite, nans = [], 0.0, 0, 0
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, _ELEMENTS_PER_SLICE):
            part = flat[start : start + _ELEMENTS_PER_SLICE]
            part = part if part.dtype.kind in "iu" else part.astype("float64")
            nans += int(np.count_nonzero(np.isnan(part)))
            part = part[np.isfinite(part)]
            ends += [part.min().item(), part.max().item()] if part.size else []
            total, finite = total + part.sum(dtype="float64"), finite + part.size
    parts = [f"min {_number(min(ends))}", f"mean {total / finite:.6g}", f"max {_number(max(ends))}"] if finite else []
    parts += [f"{count} {what}" for count, what in ((nans, "NaN"), (flat.size - finite - nans, "infinite")) if count]
    return "  ".join([heading, *parts])


def _number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _save(path: str, arrays: dict[str, Any]) -> None:
    # np.savez would add a suffix to the path, and would mistake an output called `file` for its own parameter.
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array if array.dtype.isbuiltin != 2 else array.view(f"V{array.itemsize}"))
