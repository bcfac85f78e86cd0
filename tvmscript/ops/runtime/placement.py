"""Operators that move tensors between devices, or spread them over several."""

from typing import Annotated

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary
from tvmscript.ops.devices import Device, as_device, as_mesh, as_placement, as_vdevice
from tvmscript.ops.operator import Spelling, operator
from tvmscript.ops.parameters import Attribute, Flag, Int, Tensor, Text, Value, tensor_type
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import axis_of
from tvmscript.ops.values import as_size, expected

_REDUCTIONS = ("sum", "prod", "min", "max", "avg")

VirtualDevice = Annotated[ir.VDevice, Attribute(as_vdevice)]
PhysicalDevice = Annotated[tuple[int, int], Attribute(lambda value: tuple(as_device(value)))]
Mesh = Annotated[ir.DeviceMesh, Attribute(as_mesh)]
Placement = Annotated[str, Attribute(as_placement)]


@operator("to_vdevice")
def to_vdevice(data: Tensor, dst_vdevice: VirtualDevice) -> ir.Type:
    """A tensor copied to a virtual device."""
    return data.replace(vdevice=dst_vdevice)


def _spell_hint(call: ir.Call) -> Spelling:
    attrs = call.attrs or {}
    device = Spelling("device", (), dict(zip(Device._fields, attrs["dst_vdevice"])))
    return Spelling("hint_on_device", (*call.args, device, attrs["memory_scope"]), {})


@operator("hint_on_device", spell=_spell_hint)
def hint_on_device(data: Tensor, dst_vdevice: PhysicalDevice, memory_scope: Text = "global") -> ir.Type:
    """The same tensor, with a note of the device on which it belongs."""
    return data


@operator("dist.annotate_sharding")
def annotate_sharding(input: Value, device_mesh: Mesh, placement: Placement) -> ir.Type:
    """The same tensor, with a note of how it is to be spread over a mesh."""
    tensor_type(input)
    return input.ty  # type: ignore[no-any-return]


@operator("dist.redistribute")
def redistribute(input: Value, device_mesh: Mesh, placement: Placement) -> ir.Type:
    """A distributed tensor, spread in another way."""
    if not isinstance(input.ty, ir.DTensorType):
        raise expected("an R.DTensor", input)
    return ir.DTensorType(input.ty.tensor, device_mesh, placement)


# One CPU stands for every device, so these move nothing.
for _move in (to_vdevice, hint_on_device, annotate_sharding, redistribute):
    _move.in_library(lambda np, data, *place: data)


@operator("ccl.allreduce")
def allreduce(x: Value, op_type: Text = "sum", in_group: Flag = True) -> ir.Type:
    """The workers' tensors combined element by element."""
    if op_type not in _REDUCTIONS:
        raise Mistake(f"op_type must be one of {', '.join(_REDUCTIONS)}, not {op_type!r}")
    if isinstance(x.ty, ir.DTensorType):
        return x.ty.replace(placement=", ".join("R" * len(x.ty.mesh.shape)))
    return tensor_type(x)


@operator("ccl.allgather")
def allgather(x: Tensor, num_workers: Int, in_group: Flag = True) -> ir.Type:
    """The workers' tensors joined along their first axis."""
    dims = dims_of(x)
    return x.replace(shape=(dims[0] * num_workers, *dims[1:])) if dims else x


@operator("ccl.broadcast_from_worker0")
def broadcast_from_worker0(x: Tensor) -> ir.Type:
    """The first worker's tensor, on every worker."""
    return x


@operator("ccl.scatter_from_worker0")
def scatter_from_worker0(x: Tensor, num_workers: Int, axis: Int = 0) -> ir.Type:
    """An equal part of the first worker's tensor for each worker."""
    dims = dims_of(x)
    if dims is None:
        raise Mistake("the shape of the tensor must be known")
    axis = axis_of(axis, len(dims))
    extent = dims[axis]
    if num_workers < 1 or (isinstance(extent, ir.IntImm) and extent.value % num_workers):
        raise Mistake(f"axis {axis} cannot be shared equally among {num_workers} workers")
    part = binary(ir.Div, extent, as_size(num_workers))
    return x.replace(shape=(*dims[:axis], part, *dims[axis + 1 :]))


@operator("dist.redistribute_replica_to_shard")
def redistribute_replica_to_shard(input: Value, num_workers: Int, axis: Int) -> ir.Type:
    """Each worker's own part of a tensor that all of them have."""
    part: ir.Type = scatter_from_worker0.rule(tensor_type(input), num_workers, axis)
    if not isinstance(input.ty, ir.DTensorType):
        return part
    if input.ty.placement != "R":
        raise Mistake("the tensor must be replicated over a mesh of one dimension")
    return input.ty.replace(placement=f"S[{axis_of(axis, input.ty.tensor.ndim)}]")
