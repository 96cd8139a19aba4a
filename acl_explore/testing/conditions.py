"""The edge conditions that a case meets, and those that a kernel's failures share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acl_explore.core.analysis.multipliers import compute_multiplier
from acl_explore.core.case import Case
from acl_explore.operators.weighted import is_depthwise

_VECTOR_WIDTHS = 2, 4, 8, 16
_MAX_CHANCE = 1e-4  # that all failures share a condition that is unrelated to their cause


class Condition(NamedTuple):
    text: str
    negation: str


def evaluate_conditions(case: Case) -> dict[Condition, bool]:
    """Return whether `case` meets each condition that applies to its operator."""
    results = [*_evaluate_shapes(case), *_evaluate_attributes(case), *_evaluate_quantization(case)]
    return {Condition(text, negation): bool(is_met) for text, negation, is_met in results}


def _create_inequality(
    subject: str, value: object, is_different: object
) -> tuple[str, str, object]:
    return f"{subject} ≠ {value}", f"{subject} = {value}", is_different


def _evaluate_shapes(case: Case) -> Iterator[tuple[str, str, object]]:
    operator, shape, first = case.operator, case.shape or (1,), next(iter(case.inputs.values()))
    lengths = {"channels": shape[-1], "output elements": int(np.prod(shape))}
    if operator.build_windows:
        windows = operator.build_windows(case)
        lengths = (
            {"input channels": windows.channels, "output channels": shape[-1]}
            if operator.weight_input
            else lengths
        )
        lengths |= {"output width": shape[-2]} if windows.kernel else {"rows": windows.batch}
        yield _create_inequality("batch size", 1, windows.batch != 1)
        if windows.kernel:
            yield _create_inequality("kernel size", 1, max(windows.kernel) != 1)
            yield "the kernel is not square", "the kernel is square", len(set(windows.kernel)) > 1
    for name, length in lengths.items():
        yield from (
            _create_inequality(f"{name} % {width}", 0, length % width) for width in _VECTOR_WIDTHS
        )
        yield from (
            (f"{name} > {width}", f"{name} ≤ {width}", length > width) for width in (1, 4, 8, 16)
        )
    if "bias" in operator.inputs:
        yield "there is no bias", "there is a bias", "bias" not in case.inputs
    if is_depthwise(case):
        yield _create_inequality("depth multiplier", 1, shape[-1] != first.shape[-1])
    if operator.is_pointwise and len(case.inputs) > 1:
        is_broadcast = any(x.data.size < np.prod(shape) for x in case.inputs.values())
        yield "an input is broadcast", "no input is broadcast", is_broadcast


def _evaluate_attributes(case: Case) -> Iterator[tuple[str, str, object]]:
    for name, value in case.stated_attrs.items():
        attribute = case.operator.attrs[name]
        if attribute.is_varied and attribute.choices:
            for choice in attribute.choices[len(attribute.choices) == 2 :]:
                yield f"{name} = {choice}", f"{name} ≠ {choice}", value == choice
        elif attribute.is_varied and attribute.default not in (None, ()):
            defaults = set(np.ravel(attribute.default).tolist())
            default = defaults.pop() if len(defaults) == 1 else attribute.default
            yield _create_inequality(name, default, value != attribute.default)
            if np.ndim(value) == 2:
                yield f"{name} is asymmetric", f"{name} is symmetric", any(a != b for a, b in value)
            if case.operator.build_windows and np.ndim(value):
                yield (
                    f"{name} differs between the axes",
                    f"{name} is equal on all axes",
                    len(set(value)) > 1,
                )


def _evaluate_quantization(case: Case) -> Iterator[tuple[str, str, object]]:
    for name, type in case.types.items():
        if type.dtype.is_quantized and name != "bias":
            yield _create_inequality(f"the zero point of {name}", 0, np.any(type.offset))
        if name == case.operator.weight_input:
            yield f"{name} is per-channel", f"{name} is per-tensor", type.axis is not None
        if name in case.inputs and type.dtype.is_quantized:
            for end, code in ("minimum", type.dtype.low), ("maximum", type.dtype.high):
                yield (
                    f"{name} has the {end} code",
                    f"{name} lacks the {end} code",
                    (case.arrays[name] == code).any(),
                )
    out = case.output
    if not out.dtype.is_quantized or out.dtype.is_float:
        return
    codes = out.to_codes(case.reference())
    with np.errstate(invalid="ignore"):
        is_tie = (codes % 1 == 0.5) & (codes > out.dtype.low) & (codes < out.dtype.high)
    yield "a result is a tie", "no result is a tie", is_tie.any()
    overflows = ((codes < out.dtype.low - 0.5) | (codes > out.dtype.high + 0.5)).any()
    yield "a result saturates", "no result saturates", overflows
    multiplier = compute_multiplier(case)
    yield (
        "the multiplier is 1 or more (a left shift)",
        "the multiplier is below 1",
        np.max(multiplier) >= 1,
    )
    if case.operator.weight_input:
        yield (
            "the right shift exceeds 16 bits",
            "the right shift is at most 16 bits",
            np.min(multiplier) < 2**-17,
        )


def find_shared_conditions(
    results: Sequence[dict[Condition, bool]], failed: Sequence[bool]
) -> list[str]:
    """Return the fewest conditions that every failing case meets and that exclude the most others.

    A condition is reported only if the failures are unlikely to share it by chance.
    """
    columns: dict[str, np.ndarray] = {}
    for condition in dict.fromkeys(condition for result in results for condition in result):
        column = np.array([result.get(condition, False) for result in results])
        columns |= {condition.text: column, condition.negation: ~column}
    is_failed, is_remaining, texts = np.array(failed), np.ones(len(failed), bool), list[str]()
    shared = {text: column for text, column in columns.items() if column[is_failed].all()}
    while shared and is_failed.any():
        text = min(shared, key=lambda text: shared[text][is_remaining].sum())
        count, total = shared[text][is_remaining].sum(), is_remaining.sum()
        offsets = np.arange(is_failed.sum())
        if np.prod((count - offsets) / (total - offsets)) > _MAX_CHANCE:
            break
        texts.append(text)
        is_remaining &= shared.pop(text)
    return texts
