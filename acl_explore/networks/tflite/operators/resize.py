"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR."""

from acl_explore.core.graph_nodes import Node
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.tflite.deferred_operands import defer_if_computed
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import

# For each operator: the file's name and its options table.
_RESIZES = {
    "resize_bilinear": ("RESIZE_BILINEAR", "ResizeBilinearOptions"),
    "resize_nearest": ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"),
}
_OPTIONS = {"align_corners": "AlignCorners", "half_pixel_centers": "HalfPixelCenters"}


def import_sizes(operator: OperatorImport, position: int, description: str, count: int) -> Shape:
    """Return an input that must be a constant INT32 vector of `count` elements."""
    type, shape = operator.get_input_record(position).type, operator.get_shape(position)
    if (type, shape) != ("INT32", (count,)):
        raise ValueError(f"its {description} is {type} of shape {shape}; expected {count} INT32")
    return tuple(operator.get_integers(position, description))


@defer_if_computed(1)
def import_resize(operator: OperatorImport) -> Node:
    op = next(op for op, (name, _) in _RESIZES.items() if name == operator.name)
    flags = {name: bool(operator.get_option(option)) for name, option in _OPTIONS.items()}
    return operator.create_node(
        op, {"x": 0}, {"size": import_sizes(operator, 1, "size", 2), **flags}
    )


for _name, _table in _RESIZES.values():
    register_import(_name, table=_table, input_counts=(2,))(import_resize)


@register_export(*_RESIZES)
def export_resize(layer: LayerExport) -> None:
    (name, table), attrs = _RESIZES[layer.case.op], layer.case.attrs
    inputs = [layer.add_operand("x"), layer.add_integers("size", attrs["size"])]
    options = {option: attrs[attribute] for attribute, option in _OPTIONS.items()}
    version = 3 if any(options.values()) else 1  # the size is always INT32
    layer.emit(name, inputs, table, options, versions={"INT32": version, "INT8": 2, "INT16": 4})
