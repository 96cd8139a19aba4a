"""The output is that of another target: another library, version or CPU."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial

from acl_explore.core.recipes.description import describe_rounding
from acl_explore.core.recipes.identity import compute_recipe_key
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.runtime import Runtime, all_runtimes, all_targets
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration
from acl_explore.diagnosis.hypothesis import FaultHypothesis

TARGETS_FIELD = "{targets}"  # in a hypothesis's text; the report fills in the matching targets

# A known bug belongs to the first cause whose keyword its description contains, or else to
# `convention`. It is never `rounding`, which a test may allow.
_BUG_KEYWORDS = {
    "broadcast": "broadcast",
    "dilat": "padding",
    "padd": "padding",
    "saturat": "overflow",
    "wrap": "overflow",
    "overflow": "overflow",
    "offset": "offset",
    "zero point": "offset",
    "scale": "scale",
    "activation": "activation",
    "does not apply": "activation",
    "as uint8": "signedness",
}


def sort_by_distance(runtimes: Iterable[Runtime], baseline: Runtime) -> list[Runtime]:
    """Sort by similarity to `baseline`: project, library, CPU, version, then defaults."""
    defaults, base = set(all_runtimes().values()), baseline.target

    def get_project(runtime: Runtime) -> str:
        return (runtime.fallback or runtime).target.library.partition("-")[0]

    def compute_distance(runtime: Runtime) -> tuple[object, ...]:
        target = runtime.target
        return (
            get_project(runtime) != get_project(baseline),
            target.library != base.library,
            bool(base.cpu) and target.cpu != base.cpu,
            target.version != base.version,
            runtime not in defaults,
            not runtime.is_delegate,  # an interpreter applies its delegate by default
            ("x86" in target.library) != ("x86" in base.library or not base.cpu),
        )

    return sorted(runtimes, key=compute_distance)


def generate_target_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """Yield one hypothesis for each distinct recipe that fits better than the current one."""
    configuration = comparison.configuration
    for group in _group_by_recipe(configuration):
        apply = partial(_switch_runtime, group[0])
        if comparison.score(switched := apply(configuration)) < comparison.residual_bits:
            text, cause, advice = _describe_difference(comparison, group[0], switched.recipe)
            names = tuple(runtime.name for runtime in group)
            yield FaultHypothesis(text, 0, apply, cause, advice=advice, runtimes=names)


def _group_by_recipe(configuration: KernelConfiguration) -> Iterable[list[Runtime]]:
    """A case that an earlier hypothesis changed is tried on each library's default target only."""
    runtimes = all_targets() if configuration.has_original_case else all_runtimes()
    groups: dict[Hashable, list[Runtime]] = {}
    for runtime in sort_by_distance(runtimes.values(), configuration.runtime):
        if runtime is not configuration.runtime and runtime.has_model(configuration.case):
            try:
                recipe = configuration.builder.get_runtime_recipe(runtime)
            except INAPPLICABLE:
                continue
            groups.setdefault(compute_recipe_key(recipe), []).append(runtime)
    return groups.values()


def _switch_runtime(runtime: Runtime, configuration: KernelConfiguration) -> KernelConfiguration:
    return configuration.with_kernel(lambda builder: builder.get_runtime_recipe(runtime))


def _describe_difference(
    comparison: OutputComparison, runtime: Runtime, recipe: Recipe
) -> tuple[str, str, str]:
    """Return the text, the cause and the advice. A known bug that is triggered comes first."""
    case, configuration = comparison.case, comparison.configuration
    cause = "precision" if case.output.dtype.is_float else "rounding"
    rounding = describe_rounding(recipe, case.arrays)
    if comparison.has_large_errors and configuration.has_original_case:
        bugs, baseline_bugs = (r.find_faults(case.arrays) for r in (recipe, configuration.recipe))
        for owner, own_bugs, other_bugs in (
            (runtime, bugs, baseline_bugs),
            (configuration.runtime, baseline_bugs, bugs),
        ):
            if bug := next((bug for bug in own_bugs if bug not in other_bugs), None):
                cause = next((c for word, c in _BUG_KEYWORDS.items() if word in bug), "convention")
                effect, _, remedy = bug.rstrip(".").partition(". ")
                text = f"{effect}: a known bug, as in {TARGETS_FIELD}"
                if owner is not runtime:
                    text = f"{owner} has a known bug, and this output does not: {effect}"
                advice = remedy or "Avoid this kind of case there"
                return text, cause, f"The bug is in {owner} itself. {advice}."
    if rounding == describe_rounding(configuration.recipe, case.arrays):
        rounding += ", but with other intermediate values"
    return f"the result is {rounding}, as in {TARGETS_FIELD}", cause, ""
