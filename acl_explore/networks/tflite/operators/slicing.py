"""SLICE, STRIDED_SLICE, SPLIT, SPLIT_V and UNPACK as strided_slice, and PACK as concatenate."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Node
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport, reshape_tensor
from acl_explore.networks.tflite.operator_mapping import register_export, register_import
from acl_explore.operators.indexing import get_slice_ranges
from acl_explore.operators.layout import CONCATENATE_INPUTS

_ANY_COUNT = range(1, 2**31)


def _get_vector(operator: OperatorImport, position: int, description: str) -> list[int]:
    if len(operator.get_shape(position)) != 1:
        raise ValueError(f"its {description} must have rank 1")
    return operator.get_integers(position, description)


def _normalize_axis(axis: Any, rank: int) -> int:
    axes = np.ravel(axis).tolist()
    if len(axes) != 1 or not -rank <= axes[0] < rank:
        raise ValueError(f"its axis, {axis}, is not valid for rank {rank}")
    return axes[0] % rank


@register_import("SLICE", input_counts=(3,))
def import_slice(operator: OperatorImport) -> Node:
    shape, slices = operator.get_shape(0), []
    begin, size = _get_vector(operator, 1, "begin"), _get_vector(operator, 2, "size")
    for length, start, count in zip(shape, begin, size, strict=True):
        if start < 0 or count < -1 or start + count > length:
            raise ValueError(f"begin {begin} and size {size} exceed the input's shape, {shape}")
        slices.append((start, length if count == -1 else start + count, 1))
    return operator.create_node("strided_slice", {"x": 0}, {"slices": slices})


@register_import("STRIDED_SLICE", table="StridedSliceOptions", input_counts=(4,))
def import_strided_slice(operator: OperatorImport) -> Node:
    """Bit i of each mask applies to entry i of begin, end and strides."""
    shape = operator.get_shape(0)
    begin, end, strides = (_get_vector(operator, i, "slice") for i in (1, 2, 3))
    if operator.get_option("Offset"):
        raise NotModelled("its ends are offsets from the beginning")

    def is_set(mask: str, position: int) -> bool:
        return bool(operator.get_option(f"{mask}Mask") >> position & 1)

    consumed_count = sum(
        not (is_set("NewAxis", i) or is_set("Ellipsis", i)) for i in range(len(begin))
    )
    if consumed_count > len(shape) or operator.get_option("EllipsisMask").bit_count() > 1:
        raise NotModelled(f"its {len(begin)} slices do not match the input's shape, {shape}")
    slices: list[slice] = []
    output_shape: list[int] = []
    for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        if is_set("Ellipsis", i):
            lengths = shape[len(slices) :][: len(shape) - consumed_count]
            slices += [slice(None)] * len(lengths)
            output_shape += lengths
        elif is_set("NewAxis", i):
            output_shape.append(1)
        elif is_set("ShrinkAxis", i):
            length, start = shape[len(slices)], 0 if is_set("Begin", i) else start
            if step <= 0 or not -length <= start < length:
                raise NotModelled(f"it selects index {start} of {length} with the stride {step}")
            slices.append(slice(start % length, start % length + 1))
        else:
            entry = slice(
                None if is_set("Begin", i) else start, None if is_set("End", i) else stop, step
            )
            output_shape.append(len(range(shape[len(slices)])[entry]))
            slices.append(entry)
    output_shape += shape[len(slices) :]
    is_reshaped = operator.get_option("NewAxisMask") or operator.get_option("ShrinkAxisMask")
    return operator.create_node(
        "strided_slice",
        {"x": 0},
        {"slices": slices},
        output_shape=tuple(output_shape) if is_reshaped else None,
    )


@register_export("strided_slice")
def export_strided_slice(layer: LayerExport) -> None:
    x = layer.add_operand("x")
    for case, output in zip(layer.node.cases, layer.outputs, strict=True):
        ranges = get_slice_ranges(case)
        vectors = {key: [getattr(r, key) for r in ranges] for key in ("start", "stop", "step")}
        inputs = [x, *(layer.add_integers(name, vector) for name, vector in vectors.items())]
        options = {"EndMask": sum(1 << axis for axis, r in enumerate(ranges) if r.stop < 0)}
        table, versions = "StridedSliceOptions", {"INT8": 2}
        layer.emit("STRIDED_SLICE", inputs, table, options, versions=versions, outputs=[output])


def _create_split_node(
    operator: OperatorImport, position: int, axis: int, sizes: list[int], shape: Shape | None = None
) -> Node:
    """Split input `position` into parts of `sizes`, each reshaped to `shape`."""
    length = operator.get_shape(position)[axis]
    if sum(sizes) != length or min(sizes) < 0:
        raise ValueError(f"sizes {sizes} do not add up to the length of axis {axis}, {length}")
    leading = [slice(None)] * axis
    attrs = [{"slices": [*leading, slice(*ends)]} for ends in pairwise(accumulate([0, *sizes]))]
    return operator.create_node("strided_slice", {"x": position}, attrs, output_shape=shape)


def _check_output_count(operator: OperatorImport, option: str) -> None:
    if (count := operator.get_option(option)) != operator.output_count:
        raise ValueError(f"it has {operator.output_count} outputs, but {option} is {count}")


@register_import("SPLIT", table="SplitOptions", input_counts=(2,), output_counts=_ANY_COUNT)
def import_split(operator: OperatorImport) -> Node:
    _check_output_count(operator, "NumSplits")
    shape, count = operator.get_shape(1), operator.output_count
    axis = _normalize_axis(operator.get_integers(0, "axis"), len(shape))
    return _create_split_node(operator, 1, axis, [shape[axis] // count] * count)


@register_import("SPLIT_V", table="SplitVOptions", input_counts=(3,), output_counts=_ANY_COUNT)
def import_split_v(operator: OperatorImport) -> Node:
    _check_output_count(operator, "NumSplits")
    shape, sizes = operator.get_shape(0), _get_vector(operator, 1, "list of sizes")
    axis = _normalize_axis(operator.get_integers(2, "axis"), len(shape))
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = shape[axis] - sum(sizes) - 1
    return _create_split_node(operator, 0, axis, sizes)


def _check_one_type(operator: OperatorImport) -> None:
    types = {operator.get_tensor(i).type for i in range(operator.input_count)}
    if len(types | {operator.get_output_type(i) for i in range(operator.output_count)}) > 1:
        raise ValueError("its inputs and outputs differ in type, scale or offset")


@register_import("UNPACK", table="UnpackOptions", output_counts=_ANY_COUNT)
def import_unpack(operator: OperatorImport) -> Node:
    _check_output_count(operator, "Num")
    _check_one_type(operator)
    shape = operator.get_shape(0)
    axis = _normalize_axis(operator.get_option("Axis"), len(shape))
    sizes = [1] * operator.output_count
    return _create_split_node(operator, 0, axis, sizes, (*shape[:axis], *shape[axis + 1 :]))


@register_import("PACK", table="PackOptions", input_counts=_ANY_COUNT)
def import_pack(operator: OperatorImport) -> Node:
    count, shape = operator.input_count, operator.get_shape(0)
    if count > len(CONCATENATE_INPUTS):
        raise NotModelled(f"it has {count} inputs; the limit is {len(CONCATENATE_INPUTS)}")
    shapes = {operator.get_shape(position) for position in range(count)}
    if operator.get_option("ValuesCount") != count or len(shapes) > 1:
        raise ValueError(f"it needs values_count inputs of one shape; got {count} of {shapes}")
    _check_one_type(operator)
    axis = _normalize_axis(operator.get_option("Axis"), len(shape) + 1)
    positions = dict(zip(CONCATENATE_INPUTS, range(count), strict=False))
    tensors = {
        name: reshape_tensor(operator.get_tensor(position), (*shape[:axis], 1, *shape[axis:]))
        for name, position in positions.items()
    }
    return operator.create_node("concatenate", positions, {"axis": axis}, tensors=tensors)
