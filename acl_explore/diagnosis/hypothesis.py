"""A FaultHypothesis is one possible bug, a Cause generates them, and a HypothesisSet joins them."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import INAPPLICABLE, OUTPUT, KernelConfiguration, Transform

ARITHMETIC_CAUSES = "rounding", "precision"  # these leave a kernel mathematically correct
COMBINATION_BITS = 4  # the extra cost of each hypothesis after the first
PARTIAL_BITS = 20  # the extra evidence required of a set that leaves mismatches


class FittedParameter(NamedTuple):
    """A value that was solved for. The report states the range that the data allow."""

    template: str  # the hypothesis's text, with {} for the value
    value: int | float
    build_transform: Callable[[Any], Transform]


@dataclass(frozen=True, eq=False)
class FaultHypothesis:
    """`apply` also works on smaller cases of the same operator, or raises one of INAPPLICABLE."""

    text: str
    cost: float  # the evidence required, in bits: low for a common bug, high for a fitted value
    apply: Transform
    cause: str = ""  # default: the name of the Cause that generates it
    subject: str = ""  # two hypotheses of one cause combine only if their subjects differ
    advice: str = ""  # default: the Cause's
    runtimes: tuple[str, ...] = ()  # the targets whose common recipe it switches to
    location_evidence: float = 0  # in bits, if it only states where the mismatches are
    is_dump_problem: bool = False  # the kernel is correct, but its output was misread
    parameter: FittedParameter | None = None
    # Fits the parameter again on a comparison's sample, given the other hypotheses applied.
    refit: Callable[[OutputComparison, KernelConfiguration], FaultHypothesis] | None = None

    @property
    def is_arithmetic(self) -> bool:
        return self.cause in ARITHMETIC_CAUSES


def create_location_hypothesis(text: str, cost: float, evidence: float) -> FaultHypothesis:
    """Return a hypothesis that predicts no value and only states where the mismatches are."""
    return FaultHypothesis(text, cost, lambda unchanged: unchanged, location_evidence=evidence)


def create_fitted_hypothesis(
    template: str,
    value: int | float,
    build_transform: Callable[[Any], Transform],
    cost: float,
    **fields: Any,
) -> FaultHypothesis:
    text = template.format(value if isinstance(value, int) else f"{value:.6g}")
    parameter = FittedParameter(template, value, build_transform)
    return FaultHypothesis(text, cost, build_transform(value), parameter=parameter, **fields)


def apply_hypotheses(
    hypotheses: Iterable[FaultHypothesis], configuration: KernelConfiguration
) -> KernelConfiguration:
    for hypothesis in hypotheses:
        configuration = hypothesis.apply(configuration)
    return configuration


@dataclass(frozen=True, eq=False)
class Cause:
    """A family of hypotheses. Its `name` is what users see as `Finding.cause`."""

    name: str
    generator: Callable[[OutputComparison], Iterable[FaultHypothesis]]
    advice: str  # what to check in the kernel
    # Once this cause explains a large output, only these other causes are still tried.
    similar_causes: tuple[str, ...] = ()
    # Tried only as the first hypothesis of a set, and only if nothing simpler is exact.
    is_structural: bool = False

    def generate_hypotheses(self, comparison: OutputComparison) -> Iterator[FaultHypothesis]:
        with suppress(*INAPPLICABLE):  # the remaining hypotheses cannot be built for this case
            for hypothesis in self.generator(comparison):
                yield hypothesis if hypothesis.cause else replace(hypothesis, cause=self.name)


@dataclass(frozen=True, eq=False)
class HypothesisSet:
    """Hypotheses that hold together, and the comparison with all of them applied."""

    hypotheses: tuple[FaultHypothesis, ...]
    comparison: OutputComparison
    gains: tuple[float, ...] = ()  # the residual bits that each hypothesis removed

    @property
    def is_exact(self) -> bool:
        return not self.comparison.mismatch_count

    @property
    def location_evidence(self) -> float:
        return sum(hypothesis.location_evidence for hypothesis in self.hypotheses)

    @property
    def cost(self) -> float:
        return sum(h.cost + COMBINATION_BITS for h in self.hypotheses) - COMBINATION_BITS

    @property
    def description_length(self) -> float:
        """The hypothesis cost plus the residual cost, in bits. Lower is better."""
        if self.is_exact:
            return self.cost
        residual_bits = max(self.comparison.residual_bits - self.location_evidence, 0)
        return self.cost + residual_bits + PARTIAL_BITS / 2

    @property
    def ranked_hypotheses(self) -> list[FaultHypothesis]:
        """The hypotheses by descending gain, with rounding and runtime hypotheses last."""
        gains = dict(zip(self.hypotheses, self.gains, strict=True))
        return sorted(gains, key=lambda h: (h.cause == "rounding" or bool(h.runtimes), -gains[h]))


def format_tensor_name(name: str) -> str:
    names = {"x": "the input", OUTPUT: "the output", "weights": "the weights", "bias": "the bias"}
    return names.get(name, name)


def format_possessive(name: str) -> str:
    return format_tensor_name(name) + ("'" if name.endswith("s") and name != "bias" else "'s")


def remove_numbers(text: str) -> str:
    """Return a hypothesis's `text` without the lengths and values that change with the case."""
    return re.sub(r"\d[\d,.]*| \(memory.*", "", text)
