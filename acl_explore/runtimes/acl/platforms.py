"""The modelled versions and CPUs, and the registration of one function for all of them."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.runtime import Runtime
from acl_explore.core.targets import Target
from acl_explore.core.validation import Check, check_shapes

V24_11, V53_2 = "24.11", "53.2"
_THREAD_ASSUMPTION = "one thread: with more, each thread's part can have its own scalar tail"


class Platform(NamedTuple):
    """An ACL version, and the CPU features that its kernel selection reads."""

    version: str
    cpu: str = ""
    cpu_aliases: tuple[str, ...] = ()
    has_fp16: bool = False
    has_dot_product: bool = False
    has_i8mm: bool = False
    has_bf16: bool = False
    sve_bits: int = 0  # the SVE vector length; 0 without SVE
    has_sve2: bool = False
    has_sme2: bool = False  # with 512-bit streaming vectors


_V8_2: dict[str, Any] = {"has_fp16": True, "has_dot_product": True}
_V8_6: dict[str, Any] = {**_V8_2, "has_i8mm": True, "has_bf16": True}
_V9: dict[str, Any] = {**_V8_6, "sve_bits": 128, "has_sve2": True}

NEON_PLATFORMS = (
    Platform(V24_11, "cortex-a76", **_V8_2),
    Platform(V53_2, "cortex-a76", ("cortex-a55", "cortex-a78ae", "neoverse-n1"), **_V8_2),
    Platform(V53_2, "cortex-a53", ("cortex-a35",)),
    Platform(V53_2, "cortex-a72", ("cortex-a57",)),
    Platform(V53_2, "neoverse-v1", **_V8_6, sve_bits=256),
    Platform(V53_2, "neoverse-n2", ("cortex-a710",), **_V9),
    Platform(V53_2, "sme2", **_V9, has_sme2=True),
)
REFERENCE_PLATFORMS = (Platform(V24_11), Platform(V53_2))

type PlatformRules = Callable[[Case, Platform], Iterable[Check]]
type PlatformModel = Callable[[Case, Platform], Recipe]


class RuntimeFamily:
    """One `Runtime` for each platform. Its rules and models take `(case, platform)`.

    Parameters
    ----------
    library : str
        The NAME of the targets.
    description : str
        A template with the fields `version` and `cpu`.
    platforms : iterable of Platform
    """

    def __init__(self, library: str, description: str, platforms: Iterable[Platform]) -> None:
        self.runtimes = {
            platform: Runtime(
                str(Target(library, platform.version, platform.cpu)),
                description.format(version=platform.version, cpu=platform.cpu),
                cpu_aliases=platform.cpu_aliases,
            )
            for platform in platforms
        }

    def rules(
        self, *ops: str, features: Collection[str] = ()
    ) -> Callable[[PlatformRules], PlatformRules]:
        """Return a decorator that registers the validation rules of `ops` on every platform."""

        def register(function: PlatformRules) -> PlatformRules:
            for platform, runtime in self.runtimes.items():
                rules = partial(function, platform=platform)  # type: ignore[call-arg]
                runtime.rules(*ops, features=features)(rules)
            return function

        return register

    def models(
        self, *ops: str, features: Collection[str] = ()
    ) -> Callable[[PlatformModel], PlatformModel]:
        """Return a decorator that registers the model of `ops` on every platform.

        The model gets only well-formed cases. The others that ACL accepts raise NotModelled.
        """

        def register(function: PlatformModel) -> PlatformModel:
            for platform, runtime in self.runtimes.items():
                model = partial(_build_well_formed_recipe, function, platform)
                runtime.models(*ops, features=features)(model)
            return function

        return register

    def lowers[F: Callable[[Any, Runtime], Any]](self, lowering_pass: F) -> F:
        """Register a graph lowering pass on every platform."""
        for runtime in self.runtimes.values():
            runtime.lowers(lowering_pass)
        return lowering_pass


def _build_well_formed_recipe(model: PlatformModel, platform: Platform, case: Case) -> Recipe:
    # The indices of an unpooling, not its attributes, determine which output shapes are valid.
    if case.shape_error or (case.shape != case.inferred_shape and case.op != "max_unpool"):
        check = check_shapes(case)
        expected = f"; expected {check.fix}" if check.fix else ""
        raise NotModelled(
            f"{check.found}{expected}. ACL does not check this, and may then read or write out of "
            "bounds"
        )
    recipe = model(case, platform)
    if recipe.tail and recipe.tail.flat and recipe.row >= recipe.tail.lanes:
        return replace(recipe, assumptions=(*recipe.assumptions, _THREAD_ASSUMPTION))
    return recipe
