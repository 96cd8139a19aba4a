"""The ReLUs, LOGISTIC, TANH, HARD_SWISH and SOFTMAX."""

from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite.layer_export import USUAL_VERSIONS, LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import

_FUNCTIONS = ("RELU", "RELU6", "RELU_N1_TO_1", "LOGISTIC", "TANH", "HARD_SWISH")


@register_import(*_FUNCTIONS)
def import_activation(operator: OperatorImport) -> Node:
    return operator.create_node("activation", {"x": 0}, {"activation": operator.name})


@register_export("activation", when=lambda case: case.attrs["activation"] in _FUNCTIONS)
def export_activation(layer: LayerExport) -> None:
    name = layer.case.attrs["activation"]
    versions = None if name in ("RELU_N1_TO_1", "HARD_SWISH") else USUAL_VERSIONS
    layer.emit(name, [layer.add_operand("x")], versions=versions)


@register_import("SOFTMAX", table="SoftmaxOptions")
def import_softmax(operator: OperatorImport) -> Node:
    return operator.create_node("softmax", {"x": 0}, {"beta": operator.get_option("Beta")})


@register_export("softmax")
def export_softmax(layer: LayerExport) -> None:
    options = {"Beta": layer.case.attrs["beta"]}
    layer.emit(
        "SOFTMAX", [layer.add_operand("x")], "SoftmaxOptions", options, versions=USUAL_VERSIONS
    )
