"""What a model contains, and how much of it each runtime can execute. Nothing is run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import DeferredNode, FunctionNode, OpaqueNode
from acl_explore.core.runtime import RuntimeLike
from acl_explore.core.text_formatting import Report, format_count, format_text_table
from acl_explore.networks.execution import ExecutionPlan
from acl_explore.networks.inputs import format_spec_shape
from acl_explore.networks.layer_notes import group_notes
from acl_explore.networks.model import Model
from acl_explore.networks.node_executor import NodeExecutor


class Status(StrEnum):
    """In ascending order of severity."""

    EXACT = "bit-exact"
    FUSED = "fused"
    BOUNDED = "bounded"
    DEFERRED = "known at run time"
    FALLBACK = "fallback"
    NOT_MODELLED = "not modelled"
    REJECTED = "rejected"
    OPAQUE = "opaque"


class LayerCoverage(NamedTuple):
    status: Status
    reason: str = ""


def compute_coverage(plan: ExecutionPlan) -> list[LayerCoverage]:
    """Return each layer's coverage: the most severe of its lowered nodes'."""
    severity = {status: rank for rank, status in enumerate(Status)}
    coverage: dict[int, LayerCoverage] = {}
    for executor in plan.executors:
        new = _classify_node(executor)
        for layer_index in {plan.layer_indices.get(i, -1) for i in executor.node.outputs}:
            old = coverage.get(layer_index, new)
            coverage[layer_index] = max(old, new, key=lambda each: severity[each.status])
    layer_indices = range(len(plan.original.producers))
    return [coverage.get(index, LayerCoverage(Status.FUSED)) for index in layer_indices]


def _classify_node(executor: NodeExecutor) -> LayerCoverage:
    node = executor.node
    if isinstance(node, OpaqueNode):
        return LayerCoverage(Status.OPAQUE, node.reason)
    if executor.fallback:
        return LayerCoverage(Status.FALLBACK, "runs on {}, because {}".format(*executor.fallback))
    if executor.rejections:
        return LayerCoverage(Status.REJECTED, f"rejected. {executor.rejections[0]}")
    notes = "; ".join(note.removesuffix(".") for note in node.notes)
    if isinstance(node, DeferredNode):
        return LayerCoverage(Status.DEFERRED, notes)
    try:
        is_exact = all(case.recipe(executor.runtime).bound is None for case in executor.cases)
    except NotModelled as error:
        return LayerCoverage(Status.NOT_MODELLED, f"not modelled: {error}")
    is_exact = node.is_exact if isinstance(node, FunctionNode) else is_exact
    return LayerCoverage(Status.EXACT if is_exact else Status.BOUNDED, notes)


class ModelInfo(Report):
    """A model's inputs, outputs, operators and types, and `coverage[runtime][layer_index]`."""

    def __init__(self, network: Model, runtimes: Iterable[RuntimeLike]) -> None:
        self.network, specs = network, network.graph.tensors
        plans = map(network.get_plan, runtimes)
        self.coverage = {plan.runtime.name: compute_coverage(plan) for plan in plans}
        self.operators = Counter(node.op for node in network.graph.nodes)
        types = [specs[index].type for index in (*network.graph.inputs, *network.graph.producers)]
        self.activation_types = Counter(str(type.dtype) if type else "?" for type in types)
        self.constant_types = Counter(
            str(tensor.dtype)
            for layer in network.layers
            if layer.case
            for name, tensor in layer.case.inputs.items()
            if name not in layer.sources
        )
        used = {layer.status for layers in self.coverage.values() for layer in layers}
        self._statuses = [status for status in Status if status in used]
        self.header = ("runtime", *self._statuses)

    def title(self) -> str:
        return f"{self.network.name}: {format_count(len(self.network.layers), 'layer')}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for runtime, layers in self.coverage.items():
            counts = Counter(layer.status for layer in layers)
            yield runtime, *(counts[status] or "" for status in self._statuses)

    def notes(self) -> Iterator[str]:
        """Yield the opaque layers and, if there is one runtime only, its reason for each layer."""
        yield from self.network.notes()
        for layers in self.coverage.values() if len(self.coverage) == 1 else ():
            yield from group_notes(
                (index, layer.reason)
                for index, layer in enumerate(layers)
                if layer.reason and layer.status is not Status.OPAQUE
            )

    def _describe_tensors(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        specs = {i: spec for i in indices if (spec := self.network.graph.tensors.get(i))}
        return [
            {"tensor": i, "name": s.name, "type": str(s.type or "?"), "shape": format_spec_shape(s)}
            for i, s in specs.items()
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.network.name,
            "inputs": self._describe_tensors(self.network.graph.inputs),
            "outputs": self._describe_tensors(self.network.outputs),
            "operators": dict(self.operators.most_common()),
            "activation_types": dict(self.activation_types.most_common()),
            "constant_types": dict(self.constant_types.most_common()),
            "coverage": {
                runtime: [layer._asdict() for layer in layers]
                for runtime, layers in self.coverage.items()
            },
            "notes": list(self.network.notes()),
        }

    def format_contents(self) -> str:
        """Return the inputs, outputs, operators and types as text."""
        fields = self.to_json()
        rows = [(kind, *row.values()) for kind in ("input", "output") for row in fields[f"{kind}s"]]
        counts = [
            (f"{key.replace('_', ' ')}:", ", ".join(f"{k} ×{n}" for k, n in fields[key].items()))
            for key in ("operators", "activation_types", "constant_types")
        ]
        tensors = format_text_table(rows, ("", "tensor", "name", "type", "shape"))
        return f"{tensors}\n\n{format_text_table(counts)}"
