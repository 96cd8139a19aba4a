"""What an operator means on every runtime. The schemas themselves are in `operators/`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.plugins import import_all
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.types.dtypes import DType, TensorType
from acl_explore.core.types.shapes import Shape
from acl_kernels.windows import Windows

type CallFunction[T] = Callable[[Any], T]  # takes an OperatorCall
type Region = tuple[range, ...]  # the indices along each axis; those outside the axis are padding

_OPERATORS: dict[str, Operator] = {}


class Attribute(NamedTuple):
    """`parse(name, value)` returns an immutable value that JSON can hold, or raises ValueError.

    With `is_optional`, titles and files omit the attribute while it has its default value. With
    `is_feature`, any other value needs a model that declares the attribute's name as a feature.
    """

    default: Any
    parse: Callable[[str, Any], Any]
    choices: tuple[Any, ...] = ()
    is_optional: bool = False
    is_feature: bool = False
    is_varied: bool = True  # False if generated cases keep the default, as for a storage option


def create_choice_attribute(choices: Iterable[Any]) -> Attribute:
    """Return an attribute that takes one of `choices`, by default the first."""
    options = tuple(choices)
    return Attribute(
        options[0], lambda name, value: parsing.parse_choice(name, value, options), options
    )


class Category(Enum):
    ARITHMETIC = auto()  # elementwise, with broadcast operands: add, multiply
    CONVERSION = auto()  # the identity on real values: quantize, dequantize
    ACTIVATION = auto()  # a nonlinear function of each element
    LAYER = auto()  # x, weights and an optional bias: fully_connected, conv2d
    MATRIX_PRODUCT = auto()  # a @ b: gemmlowp
    OUTPUT_STAGE = auto()  # from int32 accumulators to codes
    POOLING = auto()  # a reduction over each window
    REDUCTION = auto()  # a reduction over axes: mean
    NORMALIZATION = auto()  # a nonlinear function of each row: softmax
    RESAMPLING = auto()  # interpolation
    RECURRENT = auto()  # a layer with state
    DATA_MOVEMENT = auto()  # each output element is a copy of an input element, or a constant


_POINTWISE = Category.ARITHMETIC, Category.CONVERSION, Category.ACTIVATION, Category.OUTPUT_STAGE


class Example(NamedTuple):
    """The case that the explorer opens for an operator."""

    inputs: Mapping[str, tuple[str, Shape, DType]]  # each input's sample name, shape and dtype
    build: Callable[..., Any]  # takes those tensors as keywords, and returns a Case


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator's schema. Constructing it registers it. It needs `reference` or `formula`."""

    name: str
    inputs: tuple[str, ...]
    attrs: Mapping[str, Attribute]
    # The output shape. Raises ShapeError with the tensor's name, actual shape and expected shape.
    shape: CallFunction[Shape]
    # The exact output in real units, from the call and the inputs' real values, all in float64.
    reference: Callable[[Any, Mapping[str, np.ndarray]], np.ndarray] | None = None
    # If elementwise: the float64 steps that follow the reading of each input's real value.
    formula: CallFunction[Steps] | None = None
    optional: tuple[str, ...] = ()  # the inputs that may be omitted

    _: KW_ONLY
    category: Category
    example: Example
    # The output has the scale and offset of the input, unless the user chooses others.
    preserves_quantization: bool = False
    # The tensors (inputs, or "out") whose dtype stays when that of the data changes.
    fixed_dtype_tensors: tuple[str, ...] = ()
    uses_scales: bool = True  # False if the result depends on codes and offsets alone
    offset_sign: int = 1  # -1 if the kernel adds each input's offset
    is_commutative: bool = False
    weight_input: str | None = None  # the input that holds the filters
    constant_inputs: tuple[str, ...] = ()  # the inputs that do not grow with the batch
    # Axis letters by input: N, D, H, W and C, and I and O for input and output channels.
    get_layouts: CallFunction[Mapping[str, str]] = lambda call: {}
    # The input window of each output position. A matrix product's has no spatial axes.
    build_windows: CallFunction[Windows] | None = None
    # The axes of x that an output element reduces over, counted from 0.
    get_reduced_axes: CallFunction[Shape] | None = None
    is_average: CallFunction[bool] = lambda call: False  # a sum divided by the term count
    # The type that runtimes require of an output of this dtype, if they require one.
    get_fixed_output_type: Callable[[Any, DType], TensorType | None] = lambda call, dtype: None
    # The features (see `Runtime.models`) that follow from the shapes or the values.
    get_features: CallFunction[Iterable[str]] | None = None
    # Applied to every runtime's recipe, for an attribute that all runtimes treat alike.
    finish_recipe: Callable[[Any, Recipe], Recipe] = lambda call, recipe: recipe
    # What `find_input_regions` returns, for an operator that is not pointwise.
    map_regions: Callable[[Any, Shape], Mapping[str, Region]] | None = None

    def __post_init__(self) -> None:
        _OPERATORS[self.name] = self

    @property
    def is_pointwise(self) -> bool:
        """Whether an output element reads one element of each input, by broadcasting."""
        return self.category in _POINTWISE

    @property
    def is_nonlinear(self) -> bool:
        return self.category in (Category.ACTIVATION, Category.NORMALIZATION, Category.RECURRENT)

    def get_weight_channel_axis(self, call: Any) -> int:
        """Return the axis of `weight_input` that runs over the output channels."""
        assert self.weight_input
        layout = self.get_layouts(call)[self.weight_input]
        rank = call.inputs[self.weight_input].data.ndim  # a matmul's b has batch axes too
        return int(max(rank - len(layout) + layout.index("O"), 0))

    def find_input_regions(self, call: Any, index: Shape) -> Mapping[str, Region]:
        """Return, for each input where it is known, what the output element at `index` reads."""
        if self.map_regions:
            return self.map_regions(call, index)
        if not self.is_pointwise:
            return {}
        return {name: get_broadcast_region(x.shape, index) for name, x in call.inputs.items()}

    def parse_attrs(self, values: Mapping[str, Any]) -> dict[str, Any]:
        parsing.reject_unknown_keys(self.name, "attribute", values, self.attrs)
        return {
            name: attribute.parse(name, values[name]) if name in values else attribute.default
            for name, attribute in self.attrs.items()
        }


def get_broadcast_region(shape: Shape, index: Shape) -> Region:
    """Return the one element of a tensor of `shape` that broadcasting pairs with `index`."""
    pairs = zip(index[len(index) - len(shape) :], shape, strict=True)
    return tuple(range(i % length, i % length + 1) for i, length in pairs)


def get_operators() -> Mapping[str, Operator]:
    import_all("acl_explore.operators")
    return _OPERATORS


def find_operator(name: str) -> Operator:
    operators = get_operators()
    if name not in operators:
        name = parsing.parse_choice("the operator", name, sorted(operators))
    return operators[name]
