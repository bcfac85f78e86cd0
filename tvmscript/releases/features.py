"""The ways in which a release can differ from the newest. The defaults describe the newest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Release(NamedTuple):
    name: str

    spellings: Mapping[str, str] = {}
    """Today's spelling to this release's: members such as "T.sblock", keywords such as "out_ty=", and keys."""
    dtypes: Mapping[str, str] = {}
    """Today's name of an element type to this release's."""
    lacks: frozenset[str] = frozenset()
    """Members of `T` and `R` that came later. One that ends with a dot stands for a namespace."""
    had: frozenset[str] = frozenset()
    """Members of `T` and `R` that are gone since."""
    fixed_attributes: Mapping[str, Mapping[str, Any]] = {}
    """Attributes that an operator gained later, with the value that it behaved as having."""
    fixed_operands: Mapping[str, tuple[int, int]] = {}
    """The position of an operand that an operator gained later, and the value that it behaved as having."""
    former_attributes: Mapping[str, Mapping[str, Any]] = {}
    """Attributes that an operator has lost since, with the value that changes nothing."""
    defaults: Mapping[str, Mapping[str, Any]] = {}
    """Attributes whose default has changed since."""
    tir_module: str = "tirx"
    """The name of TensorIR in imports and in the keys of attributes."""

    is_earlier: bool = False
    quoted_sizes: bool = False
    """There is no TypeVar: a signature quotes its symbolic sizes, and the body declares them."""
    named_bit_operations: bool = False
    sliced_loads: bool = False
    """A vector load prints as a slice, and a masked access as a method with `predicate=`."""
    handle_parameters: bool = False
    """A buffer that is not plain and static is a handle, matched in the body."""
    buffer_variants: bool = False
    """Buffers have `axis_separators` and `buffer_type`, and sizes `is_size_var`."""
    boxed_scalars: bool = False
    """In Relax a scalar is an `R.prim_value` of type `R.Prim`, and a kernel may take scalars after its outputs."""
    void_is_unset: bool = False
    narrow_comparisons: bool = False
    """A literal takes the type of the narrow integer that it is compared with."""
    one_language: bool = False
    """There is no TIRx: every PrimFunc may hold blocks, names are immutable, and buffers need no declaration."""
    nested_scopes: bool = False
    """A binding, assertion or allocation has a body; memory is allocated as a pointer."""
    target_strings: bool = False
    unscoped_devices: bool = False
    counted_intrinsics: bool = False
    """An LLVM intrinsic's first operand counts the others."""
    unit_steps: bool = False
    typed_annotations: bool = False
    """In the annotations of loops and blocks, a Python bool or float prints with a dtype."""
    typed_attributes: bool = False
    """The same, in the attributes of functions and modules."""
    pad_operand: bool = False
    short_floats: bool = False
    """A whole float prints as `1` or `1e+20`."""
    loosely_checked: bool = False
    """A kernel's undefined variables, the arguments of `R.call_tir` and the annotations of bindings go unchecked."""
    slice_attributes: bool = False
    """The bounds of `R.strided_slice` are attributes."""

    is_printed: bool = True
    unchecked: bool = False
    """Nothing checks that a script is well formed."""
    private_by_default: bool = False
    relax_draft: bool = False
    """Members of a module go by bare names, and `R.call_tir` also takes the name of a packed function."""
    first_parser: bool = False
    """Arithmetic is kept as written, `/` truncates integers, and memory can be addressed through a pointer."""
    allocates_buffers: bool = False
    block_signatures: bool = False
    """A block lists its axes: `with tir.block([8, 8]) as [i, j]`."""

    def dtype(self, name: str) -> str:
        """How this release writes a dtype. "bool" alone has always been "bool"."""
        element, times, lanes = name.partition("x")
        return name if name == "bool" else self.dtypes.get(element, element) + times + lanes

    def key(self, key: str) -> str:
        """How this release writes the key of an attribute."""
        if key.startswith("tirx."):
            return self.spellings.get(key) or self.tir_module + key.removeprefix("tirx")
        return key

    def keyword(self, function: str, keyword: str) -> str:
        """How this release writes a keyword of a function such as "R.call_tir"."""
        spelled = self.spellings.get(f"{function}({keyword}=") or self.spellings.get(f"{keyword}=")
        return spelled or keyword

    def todays_keywords(self, function: str) -> dict[str, str]:
        """The inverse of `keyword`, for those that differ."""
        keywords = {old: new[:-1].rpartition("(")[2] for new, old in self.spellings.items() if new.endswith("=")}
        return {old: new for old, new in keywords.items() if function[0] == "R" and self.keyword(function, new) == old}

    def todays_key(self, key: str) -> str:
        """The inverse of `key`."""
        if key == self.spellings.get("tirx.volatile"):
            return "tirx.volatile"
        return "tirx" + key.removeprefix(self.tir_module) if key.startswith(self.tir_module + ".") else key
