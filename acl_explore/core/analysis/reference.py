"""The float64 reference: the operator's result without rounding or saturation."""

import numpy as np

from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.quantization import build_offset_subtraction
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step
from acl_explore.core.recipes.steps import Cast, Multiply


def compute_reference(call: OperatorCall, from_sources: bool = False) -> np.ndarray:
    """Return the reference in real units. `from_sources` uses the inputs before quantisation."""
    if call.shape_error:
        raise ShapeError(call.shape_error)
    sources = {n: x.source for n, x in call.inputs.items() if from_sources and x.source is not None}
    if call.operator.reference is None:
        return _build_reference_recipe(call, sources).run(call.arrays | sources)
    if not sources and "_reference" in vars(call):
        return vars(call)["_reference"]
    real = {
        name: sources[name].astype(np.float64) if name in sources else tensor.real
        for name, tensor in call.inputs.items()
    }
    with np.errstate(all="ignore"):
        reference = np.asarray(call.operator.reference(call, real), np.float64, order="C").view()
    if not sources:  # every trace needs it, and it costs far more than a run
        reference.setflags(write=False)
        vars(call)["_reference"] = reference
    return reference


def compute_reference_at(call: OperatorCall, flat_index: int) -> float:
    if call.operator.reference is None:
        return float(
            _build_reference_recipe(call, {}).evaluate_at(call.arrays, np.array([flat_index]))[0]
        )
    return float(compute_reference(call).flat[flat_index])


def _build_reference_recipe(call: OperatorCall, sources: dict[str, np.ndarray]) -> Recipe:
    """Return an elementwise operator's reference as a recipe, so that it is compiled too."""
    assert call.operator.formula
    # A plain integer output of quantised inputs (QSYMM16 × QSYMM16 → S32) is in units of codes.
    is_in_codes = call.output.scale is None and not call.output.dtype.is_float
    steps: list[Step] = []
    for name, tensor in call.inputs.items():
        scale = tensor.type.expand_scales(tensor.shape).astype(np.float64)
        if name in sources:
            steps += [Read(name), Multiply(1 / scale) if is_in_codes else Cast(np.float64)]
        else:
            steps += build_offset_subtraction(name, tensor, np.float64)
            steps.append(Cast(np.float64) if is_in_codes else Multiply(scale))
    return Recipe((*steps, *call.operator.formula(call)), call.inferred_shape)
