"""The releases, newest first, each as its changes from the one above."""

from __future__ import annotations

from typing import Any

from tvmscript.releases.features import Release


def _under(prefix: str, names: str) -> frozenset[str]:
    return frozenset([prefix + name for name in names.split()])


_SIMDGROUP = "make_filled_simdgroup_matrix simdgroup_load simdgroup_store simdgroup_multiply_accumulate"

_CHANGES: dict[str, dict[str, Any]] = {
    "0.27": {},
    "0.26": {
        **{"is_earlier": True, "quoted_sizes": True, "named_bit_operations": True, "sliced_loads": True},
        "spellings": {"ir.GenericConst": "relax.expr.Constant", "ir.StringImm": "tirx.StringImm"},
        "had": frozenset({"T.tile.compose_op"}),
        "lacks": _under("T.", "masked_load masked_store call_ffi_kernel tensormap_encode_tiled ptx_legacy. s_tir."),
    },
    "0.25": {
        **{"handle_parameters": True, "buffer_variants": True, "boxed_scalars": True, "void_is_unset": True},
        "narrow_comparisons": True,
        "spellings": {
            **{"R.Any": "R.Object", "out_ty=": "out_sinfo", "ty_args=": "sinfo_args"},
            **{f"R.{function}(ty=": "struct_info" for function in ("match_cast", "ExternFunc", "dist.const")},
            "R.emit(annotate_ty=": "annotate_struct_info",
        },
        "lacks": frozenset({"R.reverse_sequence"}),
        "had": frozenset({"T.ret", "T.SizeVar"}),
        "fixed_attributes": {"image.affine_grid": {"align_corners": True}},
        "former_attributes": {"layout_transform": {"axis_separators": (), "input_axis_separators": ()}},
    },
    "0.24": {
        "one_language": True,
        "spellings": {
            **{"T.ptx_legacy.mma": "T.ptx_mma", "T.ptx_legacy.ldmatrix": "T.ptx_ldmatrix"},
            "T.s_tir.cp_async_raw": "T.ptx_cp_async",
            **{f"T.metal.{name}": f"T.{name}" for name in _SIMDGROUP.split()},
        },
        "lacks": _under(
            "T.",
            "ptx. cuda. nvshmem. nki. metal. webgpu. tirx. custom_op. filter fma print_buffer ptr_byte_offset selector "
            "cooperative_tensor_fill cooperative_tensor_load cooperative_tensor_store tvm_global_barrier_kinit "
            "cooperative_tensor_multiply_accumulate tvm_kernel_replace_point tvm_warp_shuffle_xor",
        ),
        "had": _under(
            "T.",
            "ptx_mma_sp ptx_commit_group ptx_wait_group ptx_cp_async_bulk ptx_cp_async_barrier ptx_arrive_barrier "
            "ptx_init_barrier_thread_count ptx_arrive_barrier_expect_tx ptx_wait_barrier create_barriers "
            "tvm_thread_context tvm_check_return",
        ),
    },
    "0.23": {
        **{"nested_scopes": True, "target_strings": True, "tir_module": "tir"},
        "spellings": {
            **{"T.sblock": "T.block", "T.sblock_attr": "T.block_attr", "T.sblock_alloc_buffer": "T.alloc_buffer"},
            **{"ir.StringImm": "tir.StringImm", "tirx.volatile": "volatile_scope"},
        },
        "lacks": _under(
            "R.",
            "atan2 image.affine_grid image.resize3d nn.batch_flatten nn.conv3d_transpose vision.get_valid_counts "
            "vision.multibox_transform_loc vision.non_max_suppression vision.roi_align vision.roi_pool",
        ),
        "fixed_operands": {"vm.alloc_tensor": (4, 0), "memory.alloc_tensor": (4, 0)},
        "had": _under("T.", "allocate allocate_const realize LetStmt"),
    },
    "0.22": {
        **{"unscoped_devices": True, "unit_steps": True, "typed_annotations": True},
        "dtypes": {"bool": "uint1"},
        "lacks": _under("R.", "image.grid_sample median size"),
    },
    "0.21": {
        "counted_intrinsics": True,
        "spellings": {"R.device(device_type=": "dev_type", "R.device(index=": "dev_id"},
        "lacks": _under("R.", "call_py_func vision.") | _under("T.", "break_loop continue_loop thread_return"),
        "fixed_attributes": {"take": {"mode": "fast"}},
    },
    "0.20": {
        "typed_attributes": True,
        "defaults": {"image.resize2d": {"cubic_alpha": -0.5}},
        "lacks": _under(
            "R.",
            "bucketize hamming_window index_put index_tensor log_add_exp meshgrid nn.attention_bias nn.instance_norm "
            "nn.pixel_shuffle nn.prelu nn.relu6 outer slice_scatter stack trunc",
        )
        | {"T.handle_add_byte_offset"},
    },
    "0.19": {
        "pad_operand": True,
        "dtypes": {"float8_e4m3fn": "e4m3_float8", "float8_e5m2": "e5m2_float8"},
        "lacks": frozenset({"R.nn.selu", "R.nn.softplus", "T.ignore_loop_partition"}),
        "fixed_attributes": {"nn.batch_norm": {"training": True}},
    },
    "0.18": {"lacks": _under("R.", "eye eye_like floor_mod gather_elements gather_nd mod one_hot")},
    "0.17": {
        **{"short_floats": True, "slice_attributes": True, "loosely_checked": True},
        "lacks": _under("R.", "left_shift right_shift memory.ensure_zero_offset nonzero scatter_nd"),
        "fixed_attributes": {"ccl.allreduce": {"in_group": True}, "ccl.allgather": {"in_group": True}},
        "former_attributes": {"layout_transform": {"axis_separators": ()}},
    },
    "0.16": {"is_printed": False},
    "0.15": {"unchecked": True},
    "0.14": {},
    "0.13": {"private_by_default": True},
    "0.12": {},
    "draft": {"relax_draft": True},
    "0.11": {"had": _under("T.", "buffer_decl")},
    "0.10": {"first_parser": True, "had": _under("T.", "load store preflattened_buffer")},
    "0.9": {"allocates_buffers": True},
    "0.8": {"allocates_buffers": False},
    "0.7": {"block_signatures": True, "had": _under("T.", "match_buffer_region reduce_axis scan_axis opaque_axis")},
}


def _accumulated() -> dict[str, Release]:
    releases, release = {}, Release("")
    for name, changes in _CHANGES.items():
        merged = {
            field: getattr(release, field) | change if isinstance(change, dict | frozenset) else change
            for field, change in changes.items()
        }
        release = releases[name] = release._replace(name=name, **merged)
    return releases


RELEASES = _accumulated()
NEWEST = next(iter(RELEASES.values()))
PRINTED = [name for name, release in RELEASES.items() if release.is_printed]
FORMER_ATTRIBUTES = {
    (op, key) for release in RELEASES.values() for op, keys in release.former_attributes.items() for key in keys
}


def release_named(name: str | None) -> Release:
    """The release called "0.23", "v0.23.0" or the like; without a name, the newest."""
    if name is None:
        return NEWEST
    release = RELEASES.get(".".join(name.removeprefix("v").split(".")[:2])) if isinstance(name, str) else None
    if release is None:
        raise ValueError(f"unknown release {name!r}; known releases: {', '.join(map(repr, reversed(RELEASES)))}")
    return release


def printed_as(name: str | None) -> Release:
    """The release whose text stands for that of `name`: itself, or else the oldest that can be printed."""
    release = release_named(name)
    return release if release.is_printed else RELEASES[PRINTED[-1]]


def steps_between(older: Release, newer: Release) -> int:
    """How many releases lead from one to the other; negative if they are the other way round."""
    names = list(RELEASES)
    return names.index(older.name) - names.index(newer.name)
