"""QUANTIZE, DEQUANTIZE, ADD, SUB and MUL."""

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import

_BINARY_OPS = {"ADD": "add", "SUB": "subtract", "MUL": "multiply"}


@register_import("QUANTIZE", "DEQUANTIZE")
def import_conversion(operator: OperatorImport) -> Node:
    if operator.name == "DEQUANTIZE" and not operator.get_output_type().dtype.is_float:
        raise NotModelled("its output is not declared as a float")
    return operator.create_node(operator.name.lower(), {"x": 0})


@register_export("quantize", "dequantize")
def export_conversion(layer: LayerExport) -> None:
    name = layer.case.op.upper()
    versions = {"INT8": 2, "INT16": 3, "FLOAT16": 3} if name == "DEQUANTIZE" else {"INT16": 2}
    layer.emit(name, [layer.add_operand("x")], versions=versions)


@register_import("ADD", table="AddOptions", input_counts=(2,))
@register_import("SUB", table="SubOptions", input_counts=(2,))
@register_import("MUL", table="MulOptions", input_counts=(2,))
def import_binary(operator: OperatorImport) -> Node:
    input_type, output_type = operator.get_input_record(1).type, operator.file_node.outputs[0].type
    if input_type != output_type and (operator.name, input_type) != ("MUL", "INT16"):
        raise NotModelled(
            "LiteRT replaces its output's declared type with that of its second input"
        )
    attrs: dict[str, object] = {"activation": operator.get_activation()}
    if operator.name != "MUL" and operator.get_input_record(0).type == "INT16":
        attrs["power_of_two_scales"] = bool(operator.get_option("PotScaleInt16"))
    return operator.create_node(
        _BINARY_OPS[operator.name], {"a": 0, "b": 1}, attrs, rejects_shape_error=True
    )


@register_export(*_BINARY_OPS.values())
def export_binary(layer: LayerExport) -> None:
    name = next(name for name, op in _BINARY_OPS.items() if op == layer.case.op)
    options = layer.get_activation_option()
    if name != "MUL":
        options["PotScaleInt16"] = layer.case.attrs["power_of_two_scales"]
    first = layer.add_operand("a")
    inputs = [first, first if layer.case.attrs.get("aliased_inputs") else layer.add_operand("b")]
    versions = {"INT8": 2, "INT16": 4 if name == "MUL" else 5}
    layer.emit(name, inputs, f"{name.title()}Options", options, versions=versions)
