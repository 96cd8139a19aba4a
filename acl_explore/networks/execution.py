"""An ExecutionPlan: a graph as one runtime executes it, related to the original by tensor index."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, OpaqueNode
from acl_explore.core.runtime import Runtime, find_runtime
from acl_explore.core.validation import Reasons
from acl_explore.networks.layer_notes import group_notes
from acl_explore.networks.node_executor import NodeExecutor


class Call(NamedTuple):
    """One kernel call: `case.run(runtime)` gives `node`'s output, in the case's layout."""

    case: Case
    runtime: Runtime
    node: CaseNode

    def bind_runtime(self) -> Case:
        """Return the case with `runtime` as its default, if that can be found by its name."""
        try:
            find_runtime(self.runtime.name)
        except ValueError:
            return self.case
        return self.case.replace(runtime=self.runtime)


class ExecutionPlan:
    """The lowered `graph`, with an executor for each of its nodes.

    Attributes
    ----------
    original
        The graph before lowering.
    layer_indices
        The layer that each tensor belongs to. A tensor that lowering added belongs to the layer
        of its first consumer.
    """

    def __init__(self, original: Graph, runtime: Runtime) -> None:
        self.original, self.runtime = original, runtime
        self.graph = graph = runtime.lower_graph(original)
        self.executors = [NodeExecutor(node, graph, runtime) for node in graph.nodes]
        self.producers = {i: each for each in self.executors for i in each.node.outputs}
        self.layer_indices = {index: i for i, index in enumerate(original.producers)}
        for node in reversed(graph.nodes):
            layer_index = (
                self.get_layer_index(self.producers[node.outputs[0]]) if node.outputs else 0
            )
            for index in node.sources.values():
                if index not in original.producers:
                    self.layer_indices[index] = layer_index

    def get_layer_index(self, executor: NodeExecutor) -> int:
        """Return the index of the first layer that `executor` contributes to."""
        indices = self.layer_indices
        return min((indices[i] for i in executor.node.outputs if i in indices), default=0)

    def describe_layer(self, executor: NodeExecutor) -> str:
        """Return "3 (conv2d)": the index and operator of the layer that `executor` belongs to."""
        layer_index = self.get_layer_index(executor)
        return f"{layer_index} ({self._layer_ops[layer_index]})"

    @cached_property
    def _layer_ops(self) -> list[str]:
        return [node.op for node in self.original.producers.values()]

    @cached_property
    def constants(self) -> dict[int, np.ndarray]:
        """The graph's constants, and the outputs of nodes that depend on constants only."""
        arrays = dict(self.graph.constants)
        for executor in self.executors:
            node = executor.node
            if not isinstance(node, OpaqueNode) and all(i in arrays for i in node.sources.values()):
                try:
                    arrays.update(zip(node.outputs, executor.execute(arrays), strict=True))
                except ValueError, NotModelled:
                    continue  # a run reports the error, unless it is supplied with these outputs
        return arrays

    def validate(self) -> Reasons:
        """Return every reason for which the runtime rejects a node whose case is known."""
        reasons = []
        for executor in self.executors:
            for reason in executor.rejections:
                suffix = f" It runs on {executor.fallback[0]}." if executor.fallback else ""
                reasons.append(f"Layer {self.describe_layer(executor)}. {reason}{suffix}")
        return Reasons(self.runtime.name, reasons, self._describe_unmodelled_layers, "network")

    def _describe_unmodelled_layers(self) -> str:
        notes = (
            (self.get_layer_index(executor), executor.unmodelled_reason)
            for executor in self.executors
            if executor.unmodelled_reason
        )
        return " ".join(group_notes(notes))

    def execute_node(self, executor: NodeExecutor, arrays: Arrays) -> dict[int, np.ndarray]:
        """Return the node's outputs by tensor index. An error names the layer."""
        try:
            return dict(zip(executor.node.outputs, executor.execute(arrays), strict=True))
        except Rejected as error:
            label = f"Layer {self.describe_layer(executor)}."
            is_static = bool(executor.rejections)
            reasons = self.validate() if is_static else [f"{label} {r}" for r in error.reasons]
            raise Rejected(self.runtime.name, reasons) from None
        except (NotModelled, ValueError) as error:
            error_type = NotModelled if isinstance(error, NotModelled) else ValueError
            raise error_type(f"layer {self.describe_layer(executor)}: {error}") from error

    def compute_tensor(self, index: int, arrays: Arrays) -> np.ndarray:
        """Return tensor `index`, recomputed from the nearest earlier tensors in `arrays`.

        `arrays` holds tensors of the original graph, from any runtime or from a device. Raises
        NotModelled if the runtime fuses the tensor away, or if it needs an opaque node's output.
        """
        executors, known = self._collect_executors(index, arrays)
        for executor in executors:
            known |= self.execute_node(executor, known)
        return known[index]

    def iterate_calls(self, index: int, arrays: Arrays) -> Iterator[Call]:
        """Yield the kernel calls that `compute_tensor(index, arrays)` makes, with their data."""
        executors, known = self._collect_executors(index, arrays)
        for executor in executors:
            resolved = executor.resolve(known)
            if isinstance(node := resolved.node, CaseNode):
                for output, case in zip(node.outputs, node.cases, strict=True):
                    if output == index or index not in node.outputs:
                        yield Call(node.bind_case(case, known), resolved.runtime, node)
            if executor is not executors[-1]:
                known |= self.execute_node(executor, known)

    def find_main_call(self, index: int, arrays: Arrays) -> Call | None:
        """Return the call that does the work of tensor `index`'s layer; None if it makes none."""
        op = self.original.producers[index].op
        return max(
            self.iterate_calls(index, arrays),
            key=lambda call: ("weights" in call.case.inputs, call.case.op == op),
            default=None,
        )

    def _collect_executors(
        self, index: int, arrays: Arrays
    ) -> tuple[list[NodeExecutor], dict[int, np.ndarray]]:
        """Return the executors between `arrays` and tensor `index` in order, and their operands."""
        if index not in self.producers:
            raise NotModelled(f"{self.runtime} fuses tensor {index} away, and never computes it")
        required, pending, known = set(), [self.producers[index]], {}
        while pending:
            required.add(executor := pending.pop())
            for source in executor.node.sources.values():
                if source in arrays and source in self.original.tensors:
                    known[source] = arrays[source]
                elif source in self.constants:
                    known[source] = self.constants[source]
                elif source not in self.producers:
                    raise ValueError(f"input tensor {source} is missing from arrays")
                elif self.producers[source] not in required:
                    pending.append(self.producers[source])
        return sorted(required, key=self._executor_indices.__getitem__), known

    @cached_property
    def _executor_indices(self) -> dict[NodeExecutor, int]:
        return {executor: i for i, executor in enumerate(self.executors)}
