"""BATCH_MATMUL."""

from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import

_TABLE = "BatchMatMulOptions"
_OPTIONS = {
    "transpose_a": "AdjX",
    "transpose_b": "AdjY",
    "asymmetric_inputs": "AsymmetricQuantizeInputs",
}


@register_import("BATCH_MATMUL", table=_TABLE, input_counts=(2,))
def import_matmul(operator: OperatorImport) -> Node:
    attrs = {name: bool(operator.get_option(option)) for name, option in _OPTIONS.items()}
    types = [operator.get_input_record(position).type for position in (0, 1)]
    attrs["asymmetric_inputs"] &= types == ["FLOAT32", "INT8"]
    return operator.create_node("matmul", {"a": 0, "b": 1}, attrs)


@register_export("matmul")
def export_matmul(layer: LayerExport) -> None:
    options = {option: layer.case.attrs[name] for name, option in _OPTIONS.items()}
    versions = {"INT8": 4 if layer.case.attrs["asymmetric_inputs"] else 2, "INT16": 3}
    layer.emit("BATCH_MATMUL", [*map(layer.add_operand, "ab")], _TABLE, options, versions=versions)
