"""fully_connected, and the two stages that ACL builds it from: gemmlowp and output_stage."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.analysis.multipliers import compute_multiplier
from acl_explore.core.case import Case
from acl_explore.core.operator_schema import (
    Attribute,
    Category,
    Example,
    Operator,
    Region,
    create_choice_attribute,
)
from acl_explore.core.types.dtypes import (
    QASYMM8,
    QASYMM8_SIGNED,
    S32,
    TensorType,
    TypeLike,
    as_dtype,
)
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.types.weight_formats import NAMES
from acl_explore.operators.common import (
    BOUNDS,
    FEATURE_FLAG,
    FLAG,
    build_case,
    build_region,
    create_shape_error,
    get_nonscalar_shape,
)
from acl_explore.operators.weighted import (
    INPUTS,
    LAYER_ATTRIBUTES,
    LAYER_TRAITS,
    build_row_windows,
    check_bias,
    check_bounds,
    check_scales,
    create_layer_example,
    get_output_channel_count,
)

PER_CHANNEL_MULTIPLIERS = "per-channel multipliers"  # a feature of output_stage


def fully_connected(
    x: Tensor | ArrayLike,
    weights: Tensor | ArrayLike,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike | None = None,
    *,
    activation: str | None = None,
    bounds: tuple[int, int] | None = None,
    transposed: bool = False,
    fast_math: bool = False,
    weight_format: str | None = None,
    asymmetric_inputs: bool = False,
) -> Case:
    """x @ weights.T + bias.

    Parameters
    ----------
    x : Tensor or array_like
        (..., inputs), or a batch whose items each flatten to `inputs` values.
    weights : Tensor or array_like
        (outputs, inputs) or, if `transposed`, (inputs, outputs).
    bias : Tensor or array_like, optional
        One value for each output channel; see `encode_bias`.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.
    bounds : (int, int), optional
        The minimum and maximum output codes, applied after `activation`.
    transposed : bool
    fast_math : bool
        Permits bfloat16 products in a float layer.
    weight_format : str, optional
        How ACL's kernel stores the weights. `weights` has the plain order in any case.
    asymmetric_inputs : bool
        For float `x` with int8 weights: LiteRT quantises each row of `x` with an offset.

    Returns
    -------
    Case
    """
    attrs: dict[str, Any] = {"activation": activation, "bounds": bounds, "transposed": transposed}
    attrs |= {"fast_math": fast_math, "asymmetric_inputs": asymmetric_inputs}
    inputs = {"x": x, "weights": weights, "bias": bias}
    return build_case("fully_connected", inputs, out, weight_format=weight_format, **attrs)


def gemmlowp(a: Tensor, b: Tensor) -> Case:
    """(a + a's offset) @ (b + b's offset), in S32.

    Parameters
    ----------
    a, b : Tensor
        As in ACL, the offsets are added: give each the negated zero point.

    Returns
    -------
    Case
    """
    return Case("gemmlowp", {"a": a, "b": b}, S32)


def output_stage(
    x: Tensor | ArrayLike,
    multiplier: ArrayLike,
    shift: ArrayLike | None = None,
    *,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike = "QASYMM8",
    bounds: tuple[int, int] | None = None,
) -> Case:
    """Requantise S32 accumulators: (x + bias) × multiplier + the output's offset.

    Parameters
    ----------
    x : Tensor or array_like
    multiplier : float, int or sequence
        A real factor or, with `shift`, an int32. A sequence has one for each channel (last axis).
    shift : int or sequence of int, optional
        A right shift: the factor is multiplier ÷ 2^31 ÷ 2^shift. CMSIS-NN's shift is its negation.
    bias : Tensor or array_like, optional
    out : TensorType or DType
        Its scale has no effect.
    bounds : (int, int), optional
        The minimum and maximum output codes.

    Returns
    -------
    Case
    """
    output = out if isinstance(out, TensorType) else as_dtype(out)
    if not isinstance(output, TensorType):
        output = output(1.0 if output.is_quantized else None)
    attrs = {"multiplier": multiplier, "shift": shift, "bounds": bounds}
    inputs = {"x": _as_accumulators(x), "bias": None if bias is None else _as_accumulators(bias)}
    return Case("output_stage", inputs, output, attrs)


def _as_accumulators(values: Tensor | ArrayLike) -> Tensor:
    return values if isinstance(values, Tensor) else Tensor(np.atleast_1d(values), S32)


def get_stage_multiplier(case: Case) -> Any:
    """Return an output_stage's real factor: a float, or an array with one for each channel."""
    factor = compute_multiplier(case)
    return factor if factor.ndim else float(factor)


def _infer_fully_connected_shape(case: Case) -> Shape:
    weights = case.inputs["weights"].shape
    order = "(inputs, outputs)" if case.attrs["transposed"] else "(outputs, inputs)"
    if len(weights) != 2:
        raise create_shape_error("weights", weights, f"have 2 dimensions: {order}")
    x = get_nonscalar_shape(case)
    outputs = get_output_channel_count(case)
    depth = math.prod(weights) // outputs
    rows: Shape
    if len(x) == 4 and math.prod(x[1:]) == depth:  # a convolution's output, even if 1×1
        rows = x[:1]
    elif x[-1] == depth:
        rows = x[:-1]
    elif depth in (math.prod(x[1:]), math.prod(x)) and len(x) > 2:
        rows = (math.prod(x) // depth,)
    else:
        sizes = " or ".join(map(str, dict.fromkeys([x[-1], math.prod(x[1:] or x)])))
        requirement = f"be {order} with {sizes} inputs, as x has shape {x}"
        hint = f"; try transposed={not case.attrs['transposed']}" if outputs == x[-1] else ""
        raise create_shape_error("weights", weights, requirement + hint)
    check_scales(case)
    check_bias(case, outputs)
    check_bounds(case)
    return *rows, outputs


def _infer_product_shape(case: Case) -> Shape:
    a, b = get_nonscalar_shape(case, "a"), case.inputs["b"].shape
    if len(b) != 2 or b[0] != a[-1]:
        raise create_shape_error("b", b, f"have shape ({a[-1]}, columns), as a has {a[-1]} columns")
    return *a[:-1], b[1]


def _compute_product(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    a, b = (tensor.codes + np.float64(tensor.offset) for tensor in case.inputs.values())
    return a @ b


def _infer_stage_shape(case: Case) -> Shape:
    if case.attrs["shift"] is not None:
        for multiplier in np.ravel(case.attrs["multiplier"]):
            parsing.parse_integer("with a shift, multiplier", multiplier.item())
    shape = get_nonscalar_shape(case)
    for name in ("multiplier", "shift"):
        if (actual := np.shape(case.attrs[name])) not in ((), shape[-1:]):
            raise create_shape_error(name, actual, f"be a scalar, or have shape {shape[-1:]}")
    check_bias(case, shape[-1])
    return shape


def _compute_stage(case: Case, real: Mapping[str, np.ndarray]) -> Any:
    total = case.arrays["x"].astype(np.float64) + case.arrays.get("bias", 0)
    codes = total * get_stage_multiplier(case) + case.output.offset
    return case.output.to_real(codes.clip(*case.attrs["bounds"] or (-np.inf, np.inf)))


def _parse_multiplier(name: str, value: Any) -> Any:
    """Keep an integer exact: float32 cannot represent an int32 multiplier."""
    if np.ndim(value) == 1:
        return tuple(_parse_multiplier(name, element) for element in value)
    rounded = parsing.parse_float32(name, value)
    return int(value) if value == int(value) and abs(rounded) <= 2**31 else rounded


def _parse_shift(name: str, value: Any) -> Any:
    if np.ndim(value) == 1:
        return tuple(parsing.parse_integer(name, element, -127, 127) for element in value)
    return None if value is None else parsing.parse_integer(name, value, -127, 127)


def _get_stage_features(case: Case) -> list[str]:
    is_per_channel = any(isinstance(case.attrs[name], tuple) for name in ("multiplier", "shift"))
    return [PER_CHANNEL_MULTIPLIERS] * is_per_channel


def _map_product_regions(case: Case, index: Shape) -> dict[str, Region]:
    a, b = case.inputs["a"].shape, case.inputs["b"].shape
    return {"a": build_region(index, a, (-1,)), "b": build_region((0, index[-1]), b, (0,))}


Operator(
    "fully_connected",
    INPUTS,
    {
        **LAYER_ATTRIBUTES,
        "transposed": FLAG._replace(is_varied=False),
        "fast_math": FLAG._replace(is_varied=False),
        "weight_format": create_choice_attribute([None, *NAMES])._replace(is_varied=False),
        "asymmetric_inputs": FEATURE_FLAG,
    },
    _infer_fully_connected_shape,
    example=create_layer_example("fully_connected", ("after ReLU", (10, 24)), (12, 24)),
    get_layouts=lambda case: {"weights": "IO" if case.attrs["transposed"] else "OI"},
    **LAYER_TRAITS,
)
Operator(
    "gemmlowp",
    ("a", "b"),
    {},
    _infer_product_shape,
    _compute_product,
    category=Category.MATRIX_PRODUCT,
    example=Example(
        {"a": ("uniform", (10, 24), QASYMM8_SIGNED), "b": ("normal", (24, 12), QASYMM8_SIGNED)},
        gemmlowp,
    ),
    fixed_dtype_tensors=("out",),
    uses_scales=False,
    offset_sign=-1,
    weight_input="b",
    constant_inputs=("b",),
    get_layouts=lambda case: {"b": "IO"},
    build_windows=lambda case: build_row_windows(case.inputs["a"].shape, case.inferred_shape),
    map_regions=_map_product_regions,
)
Operator(
    "output_stage",
    ("x", "bias"),
    {
        "multiplier": Attribute(1, _parse_multiplier),
        "shift": Attribute(None, _parse_shift),
        "bounds": BOUNDS,
    },
    _infer_stage_shape,
    _compute_stage,
    optional=("bias",),
    category=Category.OUTPUT_STAGE,
    example=Example(
        {"x": ("normal", (12, 16), S32)}, partial(output_stage, multiplier=0.7, out=QASYMM8(1, 128))
    ),
    fixed_dtype_tensors=("x", "bias"),
    uses_scales=False,
    constant_inputs=("bias",),
    get_features=_get_stage_features,
)
