"""The elementwise operators, other than the conversions, ADD, SUB, MUL and the activations."""

from typing import Any, NamedTuple

from acl_explore.core.graph_nodes import Node
from acl_explore.core.operator_schema import find_operator
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import


class _Mapping(NamedTuple):
    op: str
    table: str | None = None
    attribute: str | None = None  # the one attribute, whose option has the same name


_SAME_NAME_OPS = (
    "exp", "sqrt", "rsqrt", "square", "cast", "prelu", "maximum", "minimum", "squared_difference"
)  # fmt: skip
_MAPPINGS = {
    "LEAKY_RELU": _Mapping("leaky_relu", "LeakyReluOptions", "alpha"),
    "GELU": _Mapping("gelu", "GeluOptions", "approximate"),
    "DIV": _Mapping("divide", "DivOptions", "activation"),
    "ABS": _Mapping("absolute"),
    "NEG": _Mapping("negate"),
    "FLOOR_DIV": _Mapping("floor_divide"),
    **{op.upper(): _Mapping(op) for op in _SAME_NAME_OPS},
}
_NAMES = {mapping.op: name for name, mapping in _MAPPINGS.items()}


def import_pointwise(operator: OperatorImport) -> Node:
    op, _, attribute = _MAPPINGS[operator.name]
    attrs: dict[str, Any] = {}
    if attribute == "activation":
        attrs[attribute] = operator.get_activation()
    elif attribute:
        value = operator.get_option(attribute.title())
        attrs[attribute] = bool(value) if attribute == "approximate" else value
    positions = {name: position for position, name in enumerate(find_operator(op).inputs)}
    return operator.create_node(op, positions, attrs)


for _name, _mapping in _MAPPINGS.items():
    _input_count = len(find_operator(_mapping.op).inputs)
    register_import(_name, table=_mapping.table, input_counts=(_input_count,))(import_pointwise)


@register_export(*_NAMES)
def export_pointwise(layer: LayerExport) -> None:
    name, attrs = _NAMES[layer.case.op], layer.case.attrs
    options = {key.title(): value for key, value in attrs.items()}
    if "activation" in attrs:
        options = layer.get_activation_option()
    layer.emit(name, [*map(layer.add_operand, layer.case.inputs)], _MAPPINGS[name].table, options)
