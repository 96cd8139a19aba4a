"""One case on every target, grouped by identical output."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from acl_explore.core.analysis.differences import ArrayDifference
from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.recipes.description import describe_rounding
from acl_explore.core.recipes.identity import compute_recipe_key
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.result import Result
from acl_explore.core.runtime import RuntimeLike, all_targets, find_runtime
from acl_explore.core.targets import Target
from acl_explore.core.text_formatting import Report, format_count, format_number
from acl_explore.core.tracing import Trace, TraceStep


@dataclass(eq=False)
class TargetGroup:
    """The targets that give one output, compared with the baseline's."""

    case: Case = field(repr=False)
    result: Result = field(repr=False)
    baseline: Result = field(repr=False)
    runtimes: list[RuntimeLike] = field(default_factory=list)
    distinct_recipes: list[Recipe] = field(default_factory=list, repr=False)

    @property
    def targets(self) -> list[str]:
        return [str(runtime) for runtime in self.runtimes]

    @cached_property
    def rounding(self) -> str:
        """The rounding rule in words; several, if different rules give this output."""
        rules = (describe_rounding(recipe, self.case.arrays) for recipe in self.distinct_recipes)
        return "; or ".join(dict.fromkeys(rules))

    @cached_property
    def difference(self) -> ArrayDifference:
        """This output minus the baseline's."""
        return ArrayDifference(self.baseline.codes, self.result.codes)

    @cached_property
    def divergence(self) -> str:
        """The first step whose value differs from the baseline's, at a most different element."""
        if not self.difference.count:
            return ""
        index = self.difference.worst
        expected, actual = (
            Trace(self.case, result.recipe, index, result.runtime)
            for result in (self.baseline, self.result)
        )
        pairs = enumerate(zip(expected, actual, strict=False))
        last_position = min(len(expected), len(actual)) - 1
        position = next((i for i, (a, b) in pairs if a.value != b.value), last_position)
        prefix = f", after {_format_step(actual[position - 1])}" if position else ""
        return (
            f"element {list(index)}{prefix}: {_format_step(actual[position])} against the "
            f"baseline's {_format_step(expected[position])}; the outputs are "
            f"{format_number(actual[-1].value)} and {format_number(expected[-1].value)}"
        )


class RuntimeComparison(Report):
    """What `compare_runtimes` returns.

    Attributes
    ----------
    groups : list of TargetGroup
        The baseline's group first, then the others by their number of differing elements.
    rejected, not_modelled : dict of str to str
        The reason, by target name, for each target that has no output.
    """

    header = ("group", "targets", "arithmetic", "against group 1")

    def __init__(self, case: Case, runtimes: Iterable[RuntimeLike]) -> None:
        self.case = case
        self.rejected: dict[str, str] = {}
        self.not_modelled: dict[str, str] = {}
        by_output: dict[Hashable, TargetGroup] = {}
        by_recipe: dict[Hashable, TargetGroup] = {}
        recipes = []  # a recipe's key is valid only while the recipe is alive
        for runtime in dict.fromkeys(map(find_runtime, runtimes)):
            try:
                recipes.append(case.recipe(runtime))
                key = compute_recipe_key(recipes[-1])
                result = None if key in by_recipe else case.run(runtime)  # may raise for the data
            except Rejected as error:
                self.rejected[runtime.name] = error.reasons[0]
            except NotModelled as error:
                self.not_modelled[runtime.name] = str(error)
            else:
                if result is not None:
                    baseline = next(iter(by_output.values())).result if by_output else result
                    group = TargetGroup(case, result, baseline)
                    by_recipe[key] = by_output.setdefault(_compute_output_key(result), group)
                    by_recipe[key].distinct_recipes.append(recipes[-1])
                by_recipe[key].runtimes.append(runtime)
        self.groups = sorted(by_output.values(), key=lambda group: group.difference.count)

    def title(self) -> str:
        target_count = format_count(sum(len(group.runtimes) for group in self.groups), "target")
        return (
            f"{self.case.op}: {format_count(len(self.groups), 'distinct output')} on {target_count}"
        )

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for number, group in enumerate(self.groups, 1):
            arithmetic = group.rounding + ("" if group.result.exact else " (bounded, not exact)")
            first, *others = abbreviate_targets(group.targets)
            yield number, first, arithmetic, group.difference if number > 1 else "the baseline"
            yield from (("", names, "", "") for names in others)

    def notes(self) -> Iterator[str]:
        for number, group in enumerate(self.groups, 1):
            if group.divergence:
                yield f"Group {number} diverges at {group.divergence}."
            for fault in group.result.faults:
                yield f"Known bug of {group.result.runtime}: {fault}"
        if any(not group.result.exact for group in self.groups):
            yield "The real outputs of a bounded group may differ from each other within the bound."
        for label, reasons in (
            ("Rejected by", self.rejected),
            ("Not modelled on", self.not_modelled),
        ):
            by_reason = defaultdict(list)
            for name, reason in reasons.items():
                by_reason[reason.replace(name, "it")].append(name)
            for reason, names in by_reason.items():
                yield f"{label} {'; '.join(abbreviate_targets(names))}: {reason}"

    def to_json(self) -> dict[str, object]:
        groups = [
            {
                "targets": group.targets,
                "exact": group.result.exact,
                "rounding": group.rounding,
                "difference_count": group.difference.count,
                "max_difference": group.difference.largest,
                "divergence": group.divergence,
            }
            for group in self.groups
        ]
        return {"groups": groups, "rejected": self.rejected, "not_modelled": self.not_modelled}


def compare_runtimes(
    case: Case, runtime: RuntimeLike | None = None, *, targets: Iterable[RuntimeLike] | None = None
) -> RuntimeComparison:
    """Run a case on every target, and group the targets by identical output.

    Parameters
    ----------
    case : Case
    runtime : Runtime or str, optional
        The baseline. If it gives no output, the first target that does is the baseline.
    targets : iterable of Runtime or str, optional
        Default: `all_targets()`.

    Returns
    -------
    RuntimeComparison
        Each of its `groups` has `targets`, `result`, `rounding`, `difference` and `divergence`.
    """
    others = all_targets().values() if targets is None else targets
    return RuntimeComparison(case, [case.get_runtime(runtime), *others])


def abbreviate_targets(names: Iterable[str]) -> list[str]:
    """Merge the names that differ only in their CPU: "acl-neon@53.2:cortex-a53, sme2"."""
    targets = sorted(map(Target.parse, names), key=lambda target: target[:2])
    return [
        str(Target(library, version, ", ".join(target.cpu for target in group)))
        for (library, version), group in groupby(targets, lambda target: target[:2])
    ]


def _compute_output_key(result: Result) -> Hashable:
    codes = result.codes
    if codes.dtype.kind == "f":  # every NaN is the same output
        codes = np.where(np.isnan(codes), codes.dtype.type(np.nan), codes)
    return result.exact, codes.tobytes()


def _format_step(step: TraceStep) -> str:
    return f"'{step.name}' = {format_number(step.value)}"
