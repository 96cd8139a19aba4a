"""TRANSPOSE, TILE, the gathers, and the space, depth and batch rearrangements."""

from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport, reshape_tensor
from acl_explore.networks.tflite.operator_mapping import register_export, register_import

_VERSIONS = {"INT8": 2}
_DEPTH_TABLES = {"space_to_depth": "SpaceToDepthOptions", "depth_to_space": "DepthToSpaceOptions"}
_BORDER_ATTRIBUTES = {"space_to_batch": "padding", "batch_to_space": "crops"}
_VECTOR_ATTRIBUTES = {"transpose": "axes", "tile": "repeats"}


@register_import("TRANSPOSE", "TILE", input_counts=(2,))
def import_vector_operator(operator: OperatorImport) -> Node:
    op = operator.name.lower()
    name = _VECTOR_ATTRIBUTES[op]
    return operator.create_node(op, {"x": 0}, {name: operator.get_integers(1, name)})


@register_export(*_VECTOR_ATTRIBUTES)
def export_vector_operator(layer: LayerExport) -> None:
    name = _VECTOR_ATTRIBUTES[layer.case.op]
    inputs = [layer.add_operand("x"), layer.add_integers(name, layer.case.attrs[name])]
    layer.emit(layer.case.op.upper(), inputs, versions=_VERSIONS)


@register_import("GATHER", table="GatherOptions", input_counts=(2,))
def import_gather(operator: OperatorImport) -> Node:
    batch_dims = operator.get_option("BatchDims")
    batch_dims += len(operator.get_shape(1)) * (batch_dims < 0)
    attrs = {"axis": operator.get_option("Axis"), "batch_dims": batch_dims}
    tensors = {"indices": operator.get_tensor(1, is_plain=True)}
    return operator.create_node("gather", {"x": 0, "indices": 1}, attrs, tensors=tensors)


@register_export("gather")
def export_gather(layer: LayerExport) -> None:
    inputs, attrs = [layer.add_operand("x"), layer.add_operand("indices")], layer.case.attrs
    options = {"Axis": attrs["axis"], "BatchDims": attrs["batch_dims"]}
    layer.emit("GATHER", inputs, "GatherOptions", options, versions=_VERSIONS)


@register_import("GATHER_ND", input_counts=(2,))
def import_gather_nd(operator: OperatorImport) -> Node:
    tensors = {"indices": operator.get_tensor(1, is_plain=True)}
    return operator.create_node("gather_nd", {"x": 0, "indices": 1}, tensors=tensors)


@register_export("gather_nd")
def export_gather_nd(layer: LayerExport) -> None:
    layer.emit("GATHER_ND", [layer.add_operand("x"), layer.add_operand("indices")])


@register_import("SPACE_TO_DEPTH", table="SpaceToDepthOptions")
@register_import("DEPTH_TO_SPACE", table="DepthToSpaceOptions")
def import_depth_operator(operator: OperatorImport) -> Node:
    attrs = {"block_size": operator.get_option("BlockSize")}
    return operator.create_node(operator.name.lower(), {"x": 0}, attrs)


@register_export(*_DEPTH_TABLES)
def export_depth_operator(layer: LayerExport) -> None:
    op, options = layer.case.op, {"BlockSize": layer.case.attrs["block_size"]}
    layer.emit(op.upper(), [layer.add_operand("x")], _DEPTH_TABLES[op], options, versions=_VERSIONS)


@register_import("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", input_counts=(3,))
def import_batch_operator(operator: OperatorImport) -> Node:
    """An input of rank 3 has one spatial axis: it is an image of width 1."""
    op, x = operator.name.removesuffix("_ND").lower(), operator.get_tensor(0)
    name = _BORDER_ATTRIBUTES[op]
    block_shape, border = operator.get_integers(1, "block shape"), operator.get_integers(2, name)
    if len(operator.get_shape(1)) != 1 or len(operator.get_shape(2)) != 2:
        raise ValueError(f"its block shape must have rank 1, and its {name} rank 2")
    if len(x.shape) != 3:
        return operator.create_node(op, {"x": 0}, {"block_shape": block_shape, name: border})
    attrs = {"block_shape": [*block_shape, 1], name: [*border, (0, 0)]}
    tensors = {"x": reshape_tensor(x, (*x.shape[:2], 1, x.shape[2]))}
    batch, length, _, channels = (
        operator.create_node(op, {"x": 0}, attrs, tensors=tensors).cases[0].shape
    )
    shape = batch, length, channels
    return operator.create_node(op, {"x": 0}, attrs, tensors=tensors, output_shape=shape)


@register_export(*_BORDER_ATTRIBUTES)
def export_batch_operator(layer: LayerExport) -> None:
    case, names = layer.case, ("block_shape", _BORDER_ATTRIBUTES[layer.case.op])
    inputs = [layer.add_operand("x"), *(layer.add_integers(n, case.attrs[n]) for n in names)]
    layer.emit(f"{case.op.upper()}_ND", inputs, versions=_VERSIONS)
