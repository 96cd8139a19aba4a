"""What the .onnx importer records about a node, for the ONNX runtimes' lowering passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from acl_explore.core.graph_nodes import CaseNode, DeferredNode, Node
from acl_explore.core.types.tensor import Tensor


class Form(Enum):
    PLAIN = auto()
    QDQ = auto()  # DequantizeLinear nodes, an operator and usually QuantizeLinear, merged
    QLINEAR = auto()  # one quantised operator, such as QLinearConv


@dataclass(frozen=True, eq=False)
class OnnxSource:
    """Stored as `node.attributes["onnx"]`."""

    op: str = ""  # the ONNX operator; for a quantised node, the float one
    form: Form = Form.PLAIN
    opset: int = 0
    has_zero_points: bool = True  # False if a quantised operand omits its zero point
    real_bias: Tensor | None = None  # what the float operator of a QDQ group adds
    is_bias_quantized: bool = True  # in the file
    accuracy_level: int = 0  # of MatMulNBits
    parameters: tuple[float, ...] = ()  # HardSigmoid's alpha and beta


def get_source(node: Node | None) -> OnnxSource:
    source: OnnxSource | None = node.attributes.get("onnx") if node else None
    return source or OnnxSource()


def rewrite_resolved(node: Node, rewrite: Callable[[Node], Node]) -> Node:
    """Return `rewrite(node)` or, for a DeferredNode, one that rewrites the node it resolves to."""
    if not isinstance(node, DeferredNode):
        return rewrite(node)
    return replace(node, resolve=lambda operands: rewrite(node.resolve(operands)))


def restore_real_bias(node: CaseNode) -> CaseNode:
    """Return a QDQ group with the bias that its float operator adds."""
    if (bias := get_source(node).real_bias) is None:
        return node
    return replace(node, cases=(node.cases[0].replace(bias=bias),))
