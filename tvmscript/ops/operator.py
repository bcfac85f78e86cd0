"""The definition of a Relax operator. Binding, printing, inference and lowering all read it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, did_you_mean
from tvmscript.ops.parameters import Attribute, Operand, TypeArguments, as_types
from tvmscript.ops.placement import AxisMaps, aligned_axes, distributed

REGISTRY: dict[str, "Operator"] = {}
REQUIRED: Any = object()

TypeRule = Callable[..., ir.Type]


class Parameter(NamedTuple):
    name: str
    kind: Operand | Attribute | TypeArguments
    default: Any


class Spelling(NamedTuple):
    """How a call is written: `R.<name>(*args, **keywords)`. A tuple prints as a list."""

    name: str
    args: Sequence[Any]
    keywords: Mapping[str, Any]


class Parenthesized(tuple[Any, ...]):
    """Part of a `Spelling` that prints as a tuple."""


class Operator:
    """An operator, declared by its type rule: the rule's parameters are the operator's.

    Annotations from `parameters` say which are operands and which attributes. Attributes print in the order of
    the parameters, or in that of `prints`. Where a script's arguments are not simply the rule's, `adapt` takes
    the former and returns the latter by name, and `spell` says how to print them.
    """

    def __init__(
        self,
        name: str,
        rule: TypeRule,
        doc: str = "",
        *,
        pure: bool = True,
        prints: str = "",
        aliases: Sequence[str] = (),
        adapt: Callable[..., dict[str, Any]] | None = None,
        spell: Callable[[ir.Call], Spelling] | None = None,
    ) -> None:
        self.name = name
        self.rule = rule
        self.doc = doc or rule.__doc__ or ""
        self.pure = pure
        self.adapt = adapt
        self.spell = spell or self.plain_spelling
        self.lower: Callable[..., Any] | None = None
        self.library: Callable[..., Any] | None = None
        self.axis_maps: Callable[..., AxisMaps] | None = None
        self.parameters, self.variadic = _parameters_of(rule)
        self.positional = rule.__code__.co_argcount
        self.operands = [p for p in self.parameters if isinstance(p.kind, Operand)]
        self.attribute_order = prints.split() or [p.name for p in self.parameters if isinstance(p.kind, Attribute)]
        self._names = {p.name for p in self.parameters}
        self._by_type = [p.kind.by_type for p in self.operands]  # type: ignore[union-attr]
        self._takes_types = any(isinstance(p.kind, TypeArguments) for p in self.parameters)
        # An operator that takes any values, as calls do, sees distributed types and deals with them itself.
        self._is_on_tensors = any(self._by_type)
        for key in (name, *aliases):
            if REGISTRY.setdefault(key, self) is not self:
                raise ValueError(f"operator {key} is defined twice")

    def lowering(self, lower: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates `lower(out, <the rule's parameters>)`, which computes a result of type `out` with `ops.kernels`.

        Every shape and dtype is known, if only symbolically. A tensor comes as an `Array`, a scalar as an `Expr`,
        and a shape or a tuple as a Python tuple. Returning NotImplemented leaves the call to the library.
        """
        self.lower = lower
        return lower

    def in_library(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates `run(numpy, <the rule's parameters>)`, which computes the result while the program runs.

        It gets arrays, Python numbers and tuples, and changes none. It may return a view; the caller converts
        the result to the inferred dtype. An operator that also has a lowering runs here only where that declines.
        """
        self.library = run
        return run

    def carrying_axes(self, axis_maps: Callable[..., AxisMaps]) -> Callable[..., AxisMaps]:
        """Decorates `axis_maps(out, <the rule's parameters>)`, which says where sharded axes go; see `placement`."""
        self.axis_maps = axis_maps
        return axis_maps

    def call(
        self, args: Sequence[Any], keywords: Mapping[str, Any], known: dict[Any, ir.Type] | None = None
    ) -> ir.Call:
        """A typed call from a script's arguments. `known` remembers inferred types from call to call."""
        ty_args: tuple[ir.Type, ...] = ()
        if "ty_args" in keywords and self._is_on_tensors and not self._takes_types:
            keywords = dict(keywords)
            ty_args = as_types(keywords.pop("ty_args"))
        if self.adapt:
            keywords = self._adapted(self.adapt, args, keywords)
            args = keywords.pop("*", ())
        if (len(args) > self.positional and not self.variadic) or (keywords and not self._names.issuperset(keywords)):
            raise self._misfit(args, keywords)
        operands: list[ir.Expr] = []
        attrs: dict[str, Any] = {}
        given = min(len(args), self.positional)
        for index, (name, kind, default) in enumerate(self.parameters):
            value = args[index] if index < given else keywords.get(name, default)
            if value is REQUIRED or (index < given and name in keywords):
                raise Mistake(f"R.{self.name} {'needs' if value is REQUIRED else 'got two values for'} `{name}`")
            if value is not None or default is not None:
                try:
                    value = kind.convert(value)
                except Mistake as mistake:
                    raise Mistake(f"`{name}` of R.{self.name}: {mistake.message}", mistake.hint, value) from None
            if kind.__class__ is Attribute:
                attrs[name] = value
            elif kind.__class__ is TypeArguments:
                ty_args = value or ()
            elif value is not None:
                operands.append(value)
        if self.variadic:
            operands += [self.variadic.convert(value) for value in args[given:]]
        return self.typed(tuple(operands), attrs or None, ty_args, known)

    def _adapted(
        self, adapt: Callable[..., dict[str, Any]], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> dict[str, Any]:
        try:
            return adapt(*args, **keywords)
        except Mistake as mistake:
            raise Mistake(f"R.{self.name}: {mistake.message}", mistake.hint, mistake.culprit) from None
        except TypeError:
            from inspect import signature

            try:
                signature(adapt).bind(*args, **keywords)
            except TypeError as misfit:
                hint = f"its parameters are: {', '.join(signature(adapt).parameters)}"
                raise Mistake(f"R.{self.name}: {misfit}", hint) from None
            raise

    def typed(
        self,
        args: tuple[ir.Expr, ...],
        attrs: dict[str, Any] | None = None,
        ty_args: tuple[ir.Type, ...] = (),
        known: dict[Any, ir.Type] | None = None,
    ) -> ir.Call:
        """A call of converted arguments, with its type inferred."""
        if known is None or ty_args or self.variadic:
            return ir.Call(self.name, args, attrs, ty_args, self.infer(args, attrs, ty_args))
        seen = [arg.ty if by_type and arg.ty is not ir.ANY else arg for by_type, arg in zip(self._by_type, args)]
        key = (self, *seen, *attrs.values()) if attrs else (self, *seen)
        ty = known.get(key)
        if ty is None:
            ty = known[key] = self.infer(args, attrs, ty_args)
        return ir.Call(self.name, args, attrs, ty_args, ty)

    def infer(self, args: tuple[ir.Expr, ...], attrs: dict[str, Any] | None, ty_args: tuple[ir.Type, ...]) -> ir.Type:
        try:
            views = [p.kind.view(arg) for p, arg in zip(self.operands, args)]  # type: ignore[union-attr]
            views += [self.variadic.view(arg) for arg in args[len(views) :]] if self.variadic else []
            ty: ir.Type = self.apply(self.rule, views, attrs, ty_args)
            if self._is_on_tensors and any(arg.ty.__class__ is ir.DTensorType for arg in args):
                return self._distributed(ty, args, views, attrs)
            if ty_args and not self._takes_types and isinstance(ty, ir.TensorType):
                # TVM's passes record the device that they chose for a result in this way.
                return ty.replace(vdevice=getattr(ty_args[0], "vdevice", None))
            return ty
        except Mistake as mistake:
            raise Mistake(f"R.{self.name}: {mistake.message}", mistake.hint, mistake.culprit) from None

    def _distributed(
        self, ty: ir.Type, args: Sequence[ir.Expr], views: Sequence[Any], attrs: dict[str, Any] | None
    ) -> ir.Type:
        if isinstance(ty, ir.TupleType):
            return ir.TupleType(tuple([self._distributed(field, args, views, attrs) for field in ty.fields]))
        if not isinstance(ty, ir.TensorType):
            return ty
        if self.axis_maps:
            return distributed(ty, args, self.apply(partial(self.axis_maps, ty), views, attrs))
        return distributed(ty, args, aligned_axes(ty, views, attrs or {}))

    def apply(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        attrs: dict[str, Any] | None,
        ty_args: tuple[ir.Type, ...] = (),
    ) -> Any:
        """Call something that has the rule's parameters, with `operands` standing for the operands."""
        remaining = iter(operands)
        values = [
            next(remaining, None)
            if isinstance(kind, Operand)
            else (attrs or {})[name]
            if isinstance(kind, Attribute)
            else ty_args
            for name, kind, _ in self.parameters
        ]
        keywords = {p.name: value for p, value in zip(self.parameters[self.positional :], values[self.positional :])}
        return function(*values[: self.positional], *remaining, **keywords)

    def plain_spelling(self, call: ir.Call) -> Spelling:
        keywords = {name: call.attrs[name] for name in self.attribute_order} if call.attrs else {}
        if call.ty_args:
            keywords["ty_args"] = Parenthesized(call.ty_args)
        if call.args and call.args[0].__class__ is ir.ExternFunc and call.args[0].is_untyped and self.takes_symbol:
            return Spelling(self.name, (call.args[0].symbol, *call.args[1:]), keywords)
        return Spelling(self.name, call.args, keywords)

    @property
    def takes_symbol(self) -> bool:
        """Whether a string as the first operand names a packed function."""
        try:
            return bool(self.operands) and isinstance(self.operands[0].kind.convert("f"), ir.ExternFunc)
        except Mistake:
            return False

    def _misfit(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Mistake:
        names = [p.name for p in self.parameters]
        signature = f"its parameters are: {', '.join(names)}"
        for key in keywords:
            if key not in names:
                return Mistake(f"R.{self.name} has no parameter `{key}`", did_you_mean(key, names) or signature, key)
        return Mistake(f"R.{self.name} takes {self.positional} positional arguments, got {len(args)}", signature)


class Shorthand(Operator):
    """A name for calls of other operators, which is all that the IR keeps. Its rule returns the outermost call."""

    def typed(
        self,
        args: tuple[ir.Expr, ...],
        attrs: dict[str, Any] | None = None,
        ty_args: tuple[ir.Type, ...] = (),
        known: dict[Any, ir.Type] | None = None,
    ) -> ir.Call:
        return self.apply(self.rule, args, attrs)  # type: ignore[no-any-return]


def _parameters_of(rule: TypeRule) -> tuple[list[Parameter], Operand | None]:
    code = rule.__code__
    positional = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(rule.__defaults__ or ()))) | (rule.__kwdefaults__ or {})
    kinds = {name: hint.__metadata__[0] for name, hint in rule.__annotations__.items() if name != "return"}
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    parameters = [Parameter(name, kinds.pop(name), defaults.get(name, REQUIRED)) for name in names]
    return parameters, next(iter(kinds.values()), None)


def operator(name: str, **options: Any) -> Callable[[TypeRule], Operator]:
    """Decorates a type rule to define the operator `R.<name>`; the options are those of `Operator`."""
    return lambda rule: Operator(name, rule, **options)


def shorthand(name: str) -> Callable[[Callable[..., Any]], Operator]:
    """Decorates a function of `Value`s and attributes that builds a call, to define `R.<name>` as that call."""
    return lambda expand: Shorthand(name, expand)
