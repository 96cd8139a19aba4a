"""AVERAGE_POOL_2D and MAX_POOL_2D."""

from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite.layer_export import USUAL_VERSIONS, LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import
from acl_explore.networks.tflite.operators.windows import export_window, import_window
from acl_explore.operators.windows import find_padding_scheme

_POOL_NAMES = {"AVG": "AVERAGE_POOL_2D", "MAX": "MAX_POOL_2D"}


@register_import(*_POOL_NAMES.values(), table="Pool2DOptions")
def import_pool(operator: OperatorImport) -> Node:
    size = operator.get_option("FilterHeight"), operator.get_option("FilterWidth")
    kind = next(kind for kind, name in _POOL_NAMES.items() if name == operator.name)
    attrs = import_window(operator, size, has_dilation=False) | {"kind": kind, "size": size}
    return operator.create_node("pool2d", {"x": 0}, attrs)


@register_export("pool2d", when=lambda case: case.attrs["kind"] in _POOL_NAMES)
def export_pool(layer: LayerExport) -> None:
    attrs = layer.case.attrs
    if (scheme := find_padding_scheme(layer.case)) is None:
        raise ValueError(f"its padding, {attrs['padding']}, is neither SAME nor VALID")
    options = export_window(layer.case, scheme) | layer.get_activation_option()
    options["FilterHeight"], options["FilterWidth"] = attrs["size"]
    name, inputs = _POOL_NAMES[attrs["kind"]], [layer.add_operand("x")]
    layer.emit(name, inputs, "Pool2DOptions", options, versions=USUAL_VERSIONS)
