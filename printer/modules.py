"""Rules for modules and plain data, and what surrounds any printed node."""

from __future__ import annotations

from collections.abc import Iterable
from math import isfinite
from typing import Any

from tvmscript import nodes as ir
from tvmscript.printer import docs as D
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule
from tvmscript.printer.names import is_plain_name, legal_name

CONSTANT_KEY = "ir.GenericConst"
_RELAX_NODES = (
    ir.Call,
    ir.Tuple,
    ir.TupleGetItem,
    ir.Constant,
    ir.ShapeExpr,
    ir.If,
    ir.SeqExpr,
    ir.Binding,
    ir.BindingBlock,
)
_SECTION_ORDER = {ir.PrimFunc: 0, ir.ExternFunc: 1, ir.Function: 2}


def whole_text(d: IRDocsifier) -> D.StmtDoc:
    """The root's Doc, after the declarations of its free variables, and with the metadata that it needs."""
    root = d.root
    is_scalar = isinstance(root, ir.Expr) and isinstance(root.ty, ir.PrimType | ir.PointerType | ir.StringType)
    is_relax = isinstance(root, _RELAX_NODES) or (isinstance(root, ir.Type | ir.Expr) and not is_scalar)
    with d.frame(None, "relax" if is_relax else "tirx") as frame:
        doc = d.doc(root)
    if isinstance(doc, D.FunctionDoc | D.ClassDoc) and _would_be_refused(d):
        call = doc.decorator if isinstance(doc.decorator, D.CallDoc) else doc.decorator()
        doc.decorator = call.callee(**(call.keywords or {}), check_well_formed=LiteralDoc(False))
    if isinstance(doc, D.ExprDoc):
        body = [*frame.statements * d.options.verbose_expr, D.ExprStmtDoc(doc)]
    else:
        body = [*frame.statements, doc]
    if isinstance(root, ir.IRModule | ir.PrimFunc | ir.Function):
        body[:0] = [*d.header(), *type_var_declarations(d, d.type_vars)]
    if d.type_vars and d.options.use_pep695:
        body[:0] = [D.ExprStmtDoc(D.IdDoc("__future__ import annotations"), keyword="from"), D.CommentDoc("")]
    if d.stored_constants:
        from tvmscript.metadata import encode

        text = encode(CONSTANT_KEY, d.stored_constants)
        body.insert(
            2 * d.options.use_pep695 * bool(d.type_vars),
            D.AssignDoc(D.IdDoc("metadata"), D.IdDoc("tvm.ir.load_json")(D.IdDoc(text))),
        )
    if d.omits_metadata:
        body.append(D.CommentDoc("Metadata omitted. Use show_meta=True in script() method to show it."))
    return D.StmtBlockDoc(body)


def _would_be_refused(d: IRDocsifier) -> bool:
    """Whether a script that its own release let pass fails the checks of the one that it is printed for."""
    root = d.root
    if not root.is_unchecked and root.release in (None, d.tvm.name):
        return False
    from tvmscript.verify import verify

    return bool(verify(root.replace(release=d.tvm.name), annotations=True))


def type_var_declarations(d: IRDocsifier, names: Iterable[str]) -> list[D.StmtDoc]:
    if d.options.use_pep695:
        return []
    return [D.AssignDoc(D.IdDoc(name), D.IdDoc("TypeVar")(LiteralDoc(name))) for name in names]


def declare_type_vars(d: IRDocsifier, function: D.FunctionDoc, sizes: Iterable[ir.Var]) -> list[str]:
    """Note the symbolic sizes of a function's signature, and return their names."""
    names = sorted([d.variables[size].text for size in sizes])
    d.type_vars.update(dict.fromkeys(names))
    if d.options.use_pep695:
        function.type_params = names
    return names


def function_name(d: IRDocsifier, function: ir.PrimFunc | ir.Function) -> str:
    name, d.function_name = d.function_name, None
    symbol = (function.attrs or {}).get("global_symbol")
    return name or (symbol if isinstance(symbol, str) and is_plain_name(symbol) else "main")


def metadata_entry(key: str, index: int) -> D.ExprDoc:
    return D.IndexDoc(D.IndexDoc(D.IdDoc("metadata"), [LiteralDoc(key)]), [LiteralDoc(index)])


def _member_names(module: ir.IRModule) -> dict[str, str]:
    """The name of each function in the class, which differs from its own only where Python would refuse that."""
    names = {key: key for key in module.functions if is_plain_name(key)}
    for number, key in enumerate(sorted(module.functions.keys() - names.keys())):
        member = f"{legal_name(key)}_{number}"
        while member in module:
            member += "_"
        names[key] = member
    return names


@rule(ir.IRModule)
def _module(d: IRDocsifier, module: ir.IRModule) -> D.Doc:
    with d.frame(module, "ir") as frame:
        name = d.unique_name(d.function_name or "Module")
        d.define_as(ir.IRModule, D.IdDoc(name))
        if module.attrs:
            frame.statements.append(D.ExprStmtDoc(d.I["module_attrs"](attributes(d, module.attrs))))
        if module.global_infos:
            # They follow the attributes, as in TVM, unless those name one of them.
            is_needed = any(isinstance(item, ir.VDevice | ir.DeviceMesh) for item in ir.walk(module.attrs))
            infos = D.ExprStmtDoc(d.I["module_global_infos"](d.doc(module.global_infos)))
            frame.statements.insert(0 if is_needed else len(frame.statements), infos)
        d.member_names = _member_names(module)
        if renamed := {member: key for key, member in d.member_names.items() if member != key}:
            frame.statements.append(D.ExprStmtDoc(d.I["function_names"](d.doc(renamed))))
        for key in sorted(
            module.functions, key=lambda key: (key == "main", _SECTION_ORDER.get(type(module[key]), 3), key)
        ):
            d.function_name = member = d.member_names[key]
            doc = d.doc(module[key])
            frame.statements.append(D.AssignDoc(D.IdDoc(member), doc) if isinstance(doc, D.ExprDoc) else doc)
    return D.ClassDoc(name, d.I["ir_module"], frame.statements)


@rule(ir.GlobalVar)
def _global_var(d: IRDocsifier, var: ir.GlobalVar) -> D.Doc:
    member = d.member_names.get(var.name)
    return d.variables[ir.IRModule].attr(member) if member else d.I["GlobalVar"](LiteralDoc(var.name))


@rule(ir.MetadataRef)
def _metadata_ref(d: IRDocsifier, ref: ir.MetadataRef) -> D.Doc:
    d.omits_metadata = True
    return metadata_entry(d.tvm.spellings.get(ref.key, ref.key), ref.index)


@rule(type(None), bool, int, str)
def _literal(d: IRDocsifier, value: Any) -> D.Doc:
    return LiteralDoc(value)


@rule(float)
def _float(d: IRDocsifier, value: float) -> D.ExprDoc:
    return LiteralDoc(value) if isfinite(value) else D.IdDoc("float")(LiteralDoc(value))


def plain_float(d: IRDocsifier, value: float) -> D.ExprDoc:
    """A float in a place where an integer would read as one too."""
    return float_literal(d, value) if isfinite(value) else _float(d, value)


def float_literal(d: IRDocsifier, value: float) -> LiteralDoc:
    doc = LiteralDoc(value)
    # "-0" would read back as the integer 0.
    if d.tvm.short_floats and value.is_integer() and doc.text != "-0.0":
        doc.text = f"{value:.17g}"
    return doc


@rule(tuple, list)
def _sequence(d: IRDocsifier, items: tuple[Any, ...]) -> D.Doc:
    return D.ListDoc(d.docs(items))


@rule(dict)
def _dictionary(d: IRDocsifier, entries: dict[str, Any]) -> D.Doc:
    return D.DictDoc([(LiteralDoc(key), d.doc(entries[key])) for key in sorted(entries)])


def attributes(d: IRDocsifier, entries: dict[str, Any], is_annotation: bool = False) -> D.ExprDoc:
    """The attributes of a function or module, or the annotations of a statement, under the release's keys."""
    is_typed = d.tvm.typed_annotations if is_annotation else d.tvm.typed_attributes
    doc: D.DictDoc = d.doc(entries)
    written = []
    for key, (_, value) in zip(sorted(entries), doc.entries):
        if entries[key].__class__ in (bool, float) and (is_typed or isinstance(key, ir.TypedKey)):
            given = entries[key]
            value = d.T["bool"](value) if isinstance(given, bool) else d.T["float32"](float_literal(d, given))
        written.append((LiteralDoc(d.tvm.key(key)), value))
    doc.entries = sorted(written, key=lambda entry: entry[0].value)  # type: ignore[arg-type, return-value]
    return doc


@rule(ir.Target)
def _target(d: IRDocsifier, target: ir.Target) -> D.Doc:
    return d.T["target"](d.doc(target.config))


@rule(ir.VDevice)
def _device(d: IRDocsifier, device: ir.VDevice) -> D.Doc:
    config = d.doc(device.target.config, device.target) if device.target else LiteralDoc(None)
    return d.I["vdevice"](config, *d.docs((device.id, device.scope)))


@rule(ir.DeviceMesh)
def _mesh(d: IRDocsifier, mesh: ir.DeviceMesh) -> D.Doc:
    ends = (mesh.devices[0], mesh.devices[-1] + 1) if mesh.is_range and mesh.devices else ()
    devices = d.I["Range"](*map(LiteralDoc, ends)) if ends else d.doc(mesh.devices)
    return d.R["device_mesh"](D.TupleDoc(d.docs(mesh.shape)), devices)


class Reference:
    """The step that prints a device or a mesh in a type or in Relax code."""


@rule(Reference)
def by_label(d: IRDocsifier, info: ir.VDevice | ir.DeviceMesh) -> D.Doc:
    """One without a label is written in full."""
    if isinstance(info, ir.VDevice):
        return LiteralDoc(f"{info.label}:{info.scope}") if info.label else _device(d, info)
    return LiteralDoc(info.label) if info.label and ir.IRModule in d.variables else _mesh(d, info)


rule(ir.VDevice, ir.DeviceMesh, token="relax")(lambda d, info: d.step(Reference)(d, info))
rule(ir.DummyGlobalInfo)(lambda d, info: d.I["dummy_global_info"]())
