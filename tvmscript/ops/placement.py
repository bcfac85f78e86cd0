"""Where the result of an operator on distributed tensors lies.

An axis map takes axes of one operand to the axes of the result that they become. The result is sharded along those
that sharded axes become, and replicated over the rest of the mesh.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.symbolic import provably_different

AxisMaps = Sequence[Mapping[int, int]]


def aligned_axes(out: ir.TensorType, operands: Sequence[Any], attrs: Mapping[str, Any]) -> AxisMaps:
    """The maps of an operator that declares none: axes line up as in broadcasting, bar those that it works along."""
    named = attrs.get("axis", attrs.get("axes"))
    along = named if isinstance(named, tuple) else (named,)

    def axis_map(operand: ir.TensorType) -> dict[int, int]:
        shift = out.ndim - operand.ndim
        return {
            axis: axis + shift
            for axis in range(operand.ndim if shift >= 0 else 0)
            if axis not in along
            and axis - operand.ndim not in along
            and not (operand.dims and out.dims and provably_different(operand.dims[axis], out.dims[axis + shift]))
        }

    return [axis_map(operand) if isinstance(operand, ir.TensorType) else {} for operand in operands]


def distributed(out: ir.TensorType, args: Sequence[ir.Expr], axis_maps: AxisMaps) -> ir.DTensorType:
    """`out` on the mesh of `args`."""
    mesh = next(arg.ty.mesh for arg in args if isinstance(arg.ty, ir.DTensorType))
    for arg in args:
        if isinstance(arg.ty, ir.TensorType):
            raise Mistake("an R.DTensor cannot be combined with an R.Tensor", "give both a placement", arg)
        if isinstance(arg.ty, ir.DTensorType) and (arg.ty.mesh.shape, arg.ty.mesh.devices) != (
            mesh.shape,
            mesh.devices,
        ):
            raise Mistake("the operands are on different device meshes", "move one with R.dist.redistribute", arg)
    sharded: dict[int, int] = {}
    for arg, axis_map in zip(args, axis_maps):
        if isinstance(arg.ty, ir.DTensorType):
            for mesh_axis, part in enumerate(arg.ty.placement.split(", ")):
                if part.startswith("S") and (axis := axis_map.get(int(part[2:-1]))) is not None:
                    sharded[mesh_axis] = max(axis, sharded.get(mesh_axis, 0))
    parts = [f"S[{sharded[mesh_axis]}]" if mesh_axis in sharded else "R" for mesh_axis in range(len(mesh.shape))]
    # The mesh says where it lies, and R.DTensor has no spelling for a device.
    return ir.DTensorType(out.replace(vdevice=None) if out.vdevice else out, mesh, ", ".join(parts))
