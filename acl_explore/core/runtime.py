"""A Runtime turns a case into a recipe, or rejects it. The built-in ones are in `runtimes/`."""

import copy
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.plugins import import_all
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.targets import Target, resolve_target
from acl_explore.core.text_formatting import Report
from acl_explore.core.validation import SHAPE_RULE, Check, Checklist, check_shapes
from acl_kernels.arithmetic import Overflow, Rounding

type Model = Callable[[Any], Recipe]  # takes a Case
type RuntimeLike = Runtime | str

DEFAULT_RUNTIME = "acl-neon"

_BUILT_IN_PACKAGE = "acl_explore.runtimes"
_RUNTIMES: dict[Target, Runtime] = {}
_VARIANTS: dict[str, Runtime] = {}  # unlisted built-in runtimes, which lowering passes assign
_CPU_ALIASES: dict[Target, Target] = {}


class _FunctionTable(dict[str, dict[frozenset[str], Callable[..., Any]]]):
    """Functions by operator name, then by the optional features that they support."""

    def register[F: Callable[..., Any]](
        self, ops: Sequence[str], features: frozenset[str], function: F
    ) -> F:
        for op in ops:
            self.setdefault(op, {})[features] = function
        Runtime.revision += 1
        return function

    def find(self, op: str, features: frozenset[str]) -> Callable[..., Any] | None:
        """Return the function with the fewest features that supports all of `features`."""
        functions = self.get(op, {})
        if features in functions:
            return functions[features]
        supersets = [key for key in functions if features <= key]
        return functions[min(supersets, key=len)] if supersets else None


class Runtime(Report):
    """A model of one library. Constructing it registers it under `name`.

    Parameters
    ----------
    name : str
        `NAME[@VERSION][:CPU]`.
    about : str
        A one-line description.
    base : Runtime or str, optional
        The runtime from which it inherits rules, models and lowering passes.
    listed : bool
        False leaves it out of the registry.
    verified : collection of str, optional
        The operators whose models it may inherit; any other raises NotModelled. Default: all.
    cpu_aliases : collection of str
        Other CPU names that were verified to give the same results.
    fallback : Runtime, optional
        Makes it a delegate: the runtime for the nodes that it does not take.
    """

    revision: ClassVar[int] = 0  # counts registrations, each of which invalidates cached recipes

    def __init__(
        self,
        name: str,
        about: str = "",
        base: RuntimeLike | None = None,
        *,
        listed: bool = True,
        verified: Collection[str] | None = None,
        cpu_aliases: Collection[str] = (),
        fallback: Runtime | None = None,
    ) -> None:
        self.name, self.description, self.target = name, about, Target.parse(name)
        self.base = None if base is None else find_runtime(base)
        self._fallback = fallback
        self.policies: Mapping[str, str] = {}  # of a `what_if` runtime: its changes to `base`
        self.verified = None if verified is None else set(verified)
        self.cpu_aliases = tuple(cpu_aliases)
        self.is_built_in = str(sys._getframemodulename(1)).startswith(_BUILT_IN_PACKAGE)
        self.code = repr(name)  # the expression for it in generated code
        self._rules, self._models = _FunctionTable(), _FunctionTable()
        self._lowering_passes: list[Callable[[Any, Runtime], Any]] = []
        self._transform: Callable[[Recipe], Recipe] | None = None
        self._transferred: dict[Runtime, Runtime] = {}
        if listed:
            _register_runtime(self)
        elif self.is_built_in and " with " in name:
            _VARIANTS[name] = self

    def rules(self, *ops: str, features: Iterable[str] = ()) -> Callable[[Any], Any]:
        """Return a decorator for a function that yields a Check for each rule, in order."""
        return partial(self._rules.register, ops, frozenset(features))

    def models(self, *ops: str, features: Iterable[str] = ()) -> Callable[[Any], Any]:
        """Return a decorator for a function from an accepted case to its Recipe.

        The function may raise NotModelled. It gets only the cases whose `features` (newer data
        types, per-axis and per-block quantisation, optional attributes) are all in `features`.
        """
        return partial(self._models.register, ops, frozenset(features))

    def lowers[F: Callable[[Any, Runtime], Any]](self, lowering_pass: F) -> F:
        """Register `lowering_pass(graph, runtime)`, which returns the graph that really runs."""
        self._lowering_passes.append(lowering_pass)
        Runtime.revision += 1
        return lowering_pass

    def lower_graph[G](self, graph: G) -> G:
        """Return `graph` after every lowering pass, those of the base runtimes first."""
        for runtime in reversed(self.get_inheritance_chain()):
            for lowering_pass in runtime._lowering_passes:
                graph = lowering_pass(graph, self)
        return graph

    def get_inheritance_chain(self) -> list[Runtime]:
        return [self, *(self.base.get_inheritance_chain() if self.base else [])]

    @cached_property
    def fallback(self) -> Runtime | None:
        """For a delegate or a runtime derived from one, the same runtime without the delegate."""
        if self._fallback or not (self.base and self.base.fallback):
            return self._fallback
        runtime = copy.copy(self)
        runtime.base = self.base.fallback
        return runtime

    @property
    def is_delegate(self) -> bool:
        return self.fallback is not None

    @property
    def ops(self) -> list[str]:
        """The names of the modelled operators."""
        inherited = (op for op in self.base.ops if self._inherits(op)) if self.base else ()
        return sorted({*self._models, *inherited})

    def _inherits(self, op: str) -> bool:
        return self.verified is None or op in self.verified

    def has_model(self, call: OperatorCall) -> bool:
        """Return whether there is a model for the operator and the features of `call`."""
        if call.op in self._models:
            return self._models.find(call.op, call.features) is not None
        return self.base is not None and self._inherits(call.op) and self.base.has_model(call)

    def _find_rules(self, call: OperatorCall) -> Callable[..., Iterable[Check]] | None:
        """Return the rules for `call`. Those for no feature apply where a model covers `call`."""
        rules = self._rules.find(call.op, call.features)
        if rules is None and self.has_model(call):
            rules = self._rules.find(call.op, frozenset())
        if rules is None and self.base and (self._inherits(call.op) or call.op in self._models):
            rules = self.base._find_rules(call)
        return rules

    def checks(self, call: OperatorCall) -> Checklist:
        """Return every validation rule for `call`, passed or failed."""
        if call.missing:
            return Checklist(self.name, [Check("every tensor is given", False, call.shape_error)])
        rules = self._find_rules(call)
        with np.errstate(all="ignore"):
            checks = list(rules(call)) if rules else []
        if not any(check.rule == SHAPE_RULE for check in checks):  # rules may order it themselves
            checks.append(check_shapes(call))
        return Checklist(self.name, checks, partial(self._describe_coverage, call))

    def _describe_coverage(self, call: OperatorCall) -> str:
        """Return how the result of an accepted `call` is not modelled, or "" if it is."""
        try:
            self.build_unchecked_recipe(call)
        except NotModelled as error:
            return str(error)
        return ""

    def recipe(self, call: OperatorCall) -> Recipe:
        """Return the recipe for `call`. Raises Rejected or NotModelled."""
        if reasons := self.checks(call).reasons:
            raise Rejected(self.name, reasons)
        return self.build_unchecked_recipe(call)

    def build_unchecked_recipe(self, call: OperatorCall) -> Recipe:
        """Return the recipe for `call`, without validation. Raises NotModelled."""
        if model := self._models.find(call.op, call.features):
            with np.errstate(all="ignore"):  # float32 parameters overflow as they do in C
                return call.operator.finish_recipe(call, model(call))
        if self.base is not None and self.has_model(call):
            recipe = self.base.build_unchecked_recipe(call)
            return self._transform(recipe) if self._transform else recipe
        if call.op in self.ops:
            features = " and ".join(sorted(call.features))
            raise NotModelled(f"{self.name} has no model of {call.op} with {features}")
        raise NotModelled(f"{self.name} has no model of {call.op}")

    def derive_runtime(self, name: str, transform: Callable[[Recipe], Recipe]) -> Runtime:
        """Return an unregistered runtime that applies `transform` to each of this one's recipes."""
        derived = Runtime(name, self.description, self, listed=False)
        derived._transform, derived.target = transform, self.target
        return derived

    def transfer_policies(self, other: Runtime) -> Runtime:
        """Return `other` with every recipe transformation, such as `what_if`'s, of this runtime."""
        if other not in self._transferred:
            result = self.base.transfer_policies(other) if self.base else other
            if self._transform:
                result = result.derive_runtime(self.name, self._transform)
            self._transferred[other] = result
        return self._transferred[other]

    def __str__(self) -> str:
        return self.name

    def title(self) -> str:
        return f"{self.name}: {self.description}" if self.description else self.name

    def notes(self) -> Iterator[str]:
        if self.cpu_aliases:
            yield f"Equivalent CPUs: {', '.join(self.cpu_aliases)}"
        yield f"Operators: {', '.join(self.ops)}"


def _register_runtime(runtime: Runtime) -> None:
    target = runtime.target
    if not runtime.is_built_in:
        import_all(_BUILT_IN_PACKAGE)
    for other in _RUNTIMES.values():
        is_shadowed = target in (other.target, Target(other.target.library))
        if is_shadowed and other.is_built_in:
            name = runtime.name
            raise ValueError(f"{name} is built in: use another name, with base={name!r}")
    _RUNTIMES[target] = runtime
    _CPU_ALIASES.update({target._replace(cpu=cpu): target for cpu in runtime.cpu_aliases})
    _resolve_name.cache_clear()
    Runtime.revision += 1  # a name may now refer to another runtime


def all_targets() -> Mapping[str, Runtime]:
    """Return every registered runtime by its full name, `NAME[@VERSION][:CPU]`."""
    import_all(_BUILT_IN_PACKAGE)
    return {runtime.name: runtime for runtime in _RUNTIMES.values()}


def all_runtimes() -> Mapping[str, Runtime]:
    """Return each library's default target by the library's name, such as `acl-neon`."""
    libraries = dict.fromkeys(runtime.target.library for runtime in all_targets().values())
    return {library: find_runtime(library) for library in libraries}


def find_runtime(runtime: RuntimeLike) -> Runtime:
    """Return the runtime that a target name, or the name of a `what_if` runtime, refers to."""
    return runtime if isinstance(runtime, Runtime) else _resolve_name(str(runtime))


def find_default_runtime(call: OperatorCall) -> Runtime:
    """Return acl-neon or, if it has no model for `call`, the first library that runs it."""
    default = _resolve_name(DEFAULT_RUNTIME)
    if default.has_model(call):
        return default
    runtimes = sorted(all_runtimes().values(), key=lambda runtime: "reference" not in runtime.name)
    candidates = [
        runtime for runtime in runtimes if runtime.is_built_in and runtime.has_model(call)
    ]
    for runtime in candidates:
        with suppress(Rejected, NotModelled):
            runtime.recipe(call)
            return runtime
    return next(iter(candidates), default)


@cache
def _resolve_name(name: str) -> Runtime:
    if runtime := all_targets().get(name) or _VARIANTS.get(name):
        return runtime
    base_name, separator, policies = name.rpartition(" if ")
    if not separator:
        return _RUNTIMES[resolve_target(Target.parse(name), _RUNTIMES, _CPU_ALIASES)]
    arguments = {
        "overflow" if policy.upper() in Overflow else "rounding": policy
        for policy in policies.split(" and ")
    }
    return what_if(base_name, **arguments)


def what_if(
    runtime: RuntimeLike = DEFAULT_RUNTIME,
    *,
    rounding: str | None = None,
    overflow: str | None = None,
) -> Runtime:
    """Override the rounding or overflow policy of every step of a runtime.

    Parameters
    ----------
    runtime : Runtime or str
    rounding : str, optional
        TO_ZERO, TO_NEAREST_UP, TO_NEAREST_EVEN, TO_NEAREST_AWAY, FLOOR or CEILING.
    overflow : str, optional
        SATURATE or WRAP.

    Returns
    -------
    Runtime
        Its name, such as "acl-reference@53.2 if FLOOR", is also valid wherever a runtime is.
    """
    base, policies = find_runtime(runtime), dict[str, str]()
    if rounding is not None:
        policies["rounding"] = parsing.parse_choice("rounding", rounding, Rounding).value
    if overflow is not None:
        policies["overflow"] = parsing.parse_choice("overflow", overflow, Overflow).value
    if not policies:
        return base
    name = f"{base.name} if {' and '.join(policies.values())}"
    derived = base.derive_runtime(name, lambda recipe: recipe.what_if(**policies))
    arguments = ", ".join(f"{key}={value!r}" for key, value in policies.items())
    derived.code, derived.policies = f"ax.what_if({base.code}, {arguments})", policies
    return derived
