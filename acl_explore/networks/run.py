"""A Run: every layer's output for one input on one runtime."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import OpaqueNode
from acl_explore.core.runtime import Runtime
from acl_explore.core.text_formatting import Report
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks import run_notes
from acl_explore.networks.execution import Call
from acl_explore.networks.floats import compute_float_tensors, list_origins, to_float
from acl_explore.networks.inputs import find_tensor, wrap_array
from acl_explore.networks.layer_notes import group_notes
from acl_explore.networks.model import Model
from acl_explore.networks.node_executor import NodeExecutor
from acl_explore.networks.predictions import Predictions
from acl_explore.networks.statistics import (
    NOT_COMPUTED,
    LayerStatistics,
    count_saturated,
    measure_sqnr,
)


class Run(Report):
    """The result of `Network.run`.

    Attributes
    ----------
    arrays, tensors
        Each input and each computed layer output by tensor index, in the file's layout.
    seconds
        Each layer's time here, not in the real library. A first run includes compilation.
    ran
        The indices of the layers that were executed, and not taken from `reuse`.
    left_out
        Why each layer that is opaque, or depends on an opaque layer, has no output.
    """

    def __init__(
        self,
        network: Model,
        inputs: dict[int, Tensor],
        runtime: Runtime,
        reuse: Run | None = None,
        supplied: dict[int, Tensor] | None = None,
    ) -> None:
        self.network, self.inputs, self.runtime = network, inputs, runtime
        self.supplied, self.plan = supplied or {}, network.get_plan(runtime)
        self._revision = Runtime.revision
        self._known = known = inputs | self.supplied
        # These include the constants, and the tensors that lowering added.
        self._arrays = self.plan.constants | {i: tensor.data for i, tensor in known.items()}
        self._seconds: dict[NodeExecutor, float] = {}
        self._reused: set[NodeExecutor] = set()
        self._blockers: dict[int, NodeExecutor] = {}  # the opaque node behind each missing tensor
        self._statistics: dict[int, LayerStatistics] = {}  # by tensor index
        if reuse:
            self._share_inputs(reuse)
        is_reusable = reuse and (reuse.runtime, reuse._revision) == (runtime, self._revision)
        self._execute(reuse if is_reusable else None)

    def _execute(self, previous: Run | None) -> None:
        arrays, plan, constants = self._arrays, self.plan, self.plan.constants
        supplied = {index: arrays[index] for index in self.supplied}
        for executor in plan.executors:
            node = executor.node
            if (constants or supplied) and all(map(arrays.__contains__, node.outputs)):
                continue
            blocker = executor if isinstance(node, OpaqueNode) else None
            if self._blockers and not blocker:
                blocker = next(filter(None, map(self._blockers.get, node.sources.values())), None)
            if blocker:
                self._blockers |= {i: blocker for i in node.outputs if i not in arrays}
            elif not (previous and self._reuse_outputs(executor, previous)):
                start = perf_counter()
                arrays |= plan.execute_node(executor, arrays)
                self._seconds[executor] = perf_counter() - start
            if supplied:
                arrays |= supplied

    def _share_inputs(self, previous: Run) -> None:
        """Take the unchanged input arrays from `previous`, and its float tensors if they hold."""
        for index, tensor in self._known.items():
            if tensor == previous._known.get(index):
                self._arrays[index] = previous._arrays[index]
        has_same_floats = (
            "in_float" in vars(previous)
            and self._known.keys() == previous._known.keys()
            and list_origins(self.network.graph) == list_origins(previous.network.graph)
            and all(
                np.array_equal(tensor.original, previous._known[index].original)
                for index, tensor in self._known.items()
            )
        )
        if has_same_floats:
            self.in_float = previous.in_float

    def _reuse_outputs(self, executor: NodeExecutor, previous: Run) -> bool:
        """Take the node's outputs from `previous` if it had the same node and operands."""
        node = executor.node
        old = previous.plan.producers.get(node.outputs[0]) if node.outputs else None
        if (
            old not in previous._seconds
            or not node.is_equivalent(old.node)
            or previous.supplied.keys() & set(node.outputs)
            or not all(
                self._arrays[i] is previous._arrays[i]
                or (
                    i in self.plan.constants
                    and np.array_equal(self._arrays[i], previous._arrays[i])
                )
                for i in node.sources.values()
            )
        ):
            return False
        self._seconds[executor] = previous._seconds[old]
        self._reused.add(executor)
        for index in node.outputs:
            self._arrays[index] = previous._arrays[index]
            if "in_float" in vars(self) and index in previous._statistics:
                self._statistics[index] = previous._statistics[index]
        return True

    def _resolve_executor(self, executor: NodeExecutor | None) -> NodeExecutor | None:
        """Return the resolved executor if this run or the plan computed its node, else None."""
        if executor is None:
            return None
        outputs = set(executor.node.outputs) - self.supplied.keys()
        if executor in self._seconds or not self.plan.constants.keys().isdisjoint(outputs):
            return executor.resolve(self._arrays)
        return None

    @cached_property
    def _executors(self) -> list[NodeExecutor]:
        return list(filter(None, map(self._resolve_executor, self.plan.executors)))

    @cached_property
    def first_inexact_layer(self) -> int | None:
        """The index of the first layer whose output is not bit-exact; None if all are."""
        inexact = (each for each in self._executors if not run_notes.is_exact(each, self._arrays))
        return min(map(self.plan.get_layer_index, inexact), default=None)

    @cached_property
    def arrays(self) -> dict[int, np.ndarray]:
        graph = self.network.graph
        indices = (*graph.inputs, *graph.producers, *graph.outputs)
        return {index: self._arrays[index] for index in indices if index in self._arrays}

    @cached_property
    def tensors(self) -> dict[int, Tensor]:
        return {index: self._wrap_tensor(index) for index in self.arrays}

    @cached_property
    def seconds(self) -> list[float]:
        seconds = [0.0] * len(self.network.layers)
        for executor, duration in self._seconds.items():
            seconds[self.plan.get_layer_index(executor)] += duration
        return seconds

    @cached_property
    def ran(self) -> list[int]:
        executed, producers = self._seconds.keys() - self._reused, self.plan.producers
        layers = enumerate(self.network.layers)
        return [i for i, layer in layers if producers.get(layer.output) in executed]

    @cached_property
    def left_out(self) -> dict[int, str]:
        reasons = {}
        for layer_index, layer in enumerate(self.network.layers):
            if blocker := self._blockers.get(layer.output):
                assert isinstance(blocker.node, OpaqueNode)
                reasons[layer_index] = (
                    blocker.node.reason
                    if layer.output in blocker.node.outputs
                    else f"it depends on opaque layer {self.plan.describe_layer(blocker)}"
                )
        return reasons

    @cached_property
    def fused(self) -> list[int]:
        """The indices of the layers whose outputs the runtime fuses away and never stores."""
        stored = self.plan.producers.keys() | self._arrays.keys()
        return [i for i, layer in enumerate(self.network.layers) if layer.output not in stored]

    @cached_property
    def fallbacks(self) -> dict[int, tuple[Runtime, str]]:
        """The runtime and the reason, for each layer that ran on a fallback runtime."""
        return {
            self.plan.get_layer_index(executor): executor.fallback
            for executor in self._executors
            if executor.fallback
        }

    def get_tensor(self, key: int | str) -> Tensor:
        """Return the tensor with this index or name. Raises NotModelled if it was not computed."""
        graph = self.network.graph
        is_computed = not isinstance(key, str) and key in self.arrays
        index = int(key) if is_computed else find_tensor(graph, key, graph.tensors, "tensor")
        if index in self._arrays:
            return self._wrap_tensor(index)
        if index in self._blockers:
            raise NotModelled(" ".join([f"tensor {key!r} was not computed.", *self._omissions]))
        raise NotModelled(f"{self.runtime} fuses tensor {key!r} away, and never computes it")

    def _wrap_tensor(self, index: int) -> Tensor:
        executor = self._resolve_executor(self.plan.producers.get(index))
        type: TensorType | None
        if executor and executor.cases:
            type = executor.cases[executor.node.outputs.index(index)].output
        elif index in self._known:
            type = self._known[index].type
        else:
            type = spec.type if (spec := self.plan.graph.tensors.get(index)) else None
        return wrap_array(self._arrays[index], type)

    @property
    def outputs(self) -> list[Tensor]:
        """The network's outputs. Raises NotModelled if one was left out."""
        return [self.get_tensor(index) for index in self.network.outputs]

    @property
    def output(self) -> Tensor:
        """The network's first output."""
        return self.get_tensor(self.network.outputs[0])

    @property
    def outputs_by_name(self) -> dict[str, Tensor]:
        """The outputs that were computed, by their names in the file."""
        pairs = zip(self.network.output_names, self.network.outputs, strict=True)
        return {name: self.get_tensor(index) for name, index in pairs if index in self._arrays}

    def find_call(self, layer: int | str) -> Call | None:
        """Return the layer's main kernel call; None if it was not computed or makes no call."""
        index = self.network.layers[self.network.get_layer_index(layer)].output
        executor = self.plan.producers.get(index)
        if executor is None or isinstance(executor.node, OpaqueNode) or index in self._blockers:
            return None
        if not all(source in self._arrays for source in executor.node.sources.values()):
            return None
        return self.plan.find_main_call(index, self.arrays)

    def case(self, layer: int | str) -> Case:
        """Return the call that the runtime makes for a layer, with this run's data.

        The case's default runtime is `runtime_of(layer)`, if that is registered. Raises NotModelled
        if the layer was left out or fused away, or is not a modelled operator.
        """
        if call := self.find_call(layer):
            return call.bind_runtime()
        index = self.network.get_layer_index(layer)
        reason = self.left_out.get(index, "it is not a modelled operator")
        reason = f"{self.runtime} fuses it into another layer" if index in self.fused else reason
        raise NotModelled(f"layer {index} ({self.network.layers[index].op}) has no case: {reason}")

    def runtime_of(self, layer: int | str) -> Runtime:
        """Return the runtime that executed `case(layer)`, after any fallback or policy change."""
        return call.runtime if (call := self.find_call(layer)) else self.runtime

    @property
    def cases(self) -> list[Case | None]:
        """Each layer's `case`, or None if it has none."""
        calls = map(self.find_call, range(len(self.network.layers)))
        return [call.bind_runtime() if call else None for call in calls]

    @cached_property
    def in_float(self) -> dict[int, np.ndarray]:
        """The float evaluation's tensors for the same input. See `Network.has_float_weights`."""
        known = {index: to_float(tensor) for index, tensor in self._known.items()}
        return compute_float_tensors(self.network.graph, known, self.arrays)

    @property
    def statistics(self) -> list[LayerStatistics]:
        """Each layer's saturation, and its SQNR against `in_float`."""
        for layer in self.network.layers:
            index = layer.output
            if index not in self._statistics and index in self.arrays and index in self.in_float:
                tensor, saturated_count = self._wrap_tensor(index), 0
                if index not in self.supplied:
                    saturated_count = count_saturated(layer, tensor, self.plan, self.arrays)
                self._statistics[index] = LayerStatistics(
                    saturated_count / (tensor.data.size or 1),
                    measure_sqnr(tensor, self.in_float[index]),
                )
        return [self._statistics.get(layer.output, NOT_COMPUTED) for layer in self.network.layers]

    def top(self, n: int = 5, labels: Any = None, *, in_float: bool = False) -> Predictions:
        """Return the `n` classes with the highest scores in the first output.

        `labels` is a list or a path, by default the network's. `in_float` ranks `self.in_float`.
        """
        output = self.output
        if in_float:
            output = Tensor(np.float32(self.in_float[self.network.outputs[0]]))
        return Predictions(output, n, self.network.labels if labels is None else labels)

    @property
    def header(self) -> Sequence[str]:  # type: ignore[override]
        return "layer", "operator", "shape", "saturated", self.network.sqnr_name, "time"

    def title(self) -> str:
        parts = [f"{self.network.name} on {self.runtime}: {sum(self.seconds) * 1e3:.2f} ms"]
        for layers, state in (
            (self.left_out, "left out"),
            (self.fallbacks, "on a fallback runtime"),
        ):
            parts += [f"{len(layers)} of {len(self.network.layers)} layers {state}"] * bool(layers)
        return ", ".join(parts)

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        rows = zip(self.network.layers, self.statistics, self.seconds, strict=True)
        for index, (layer, (saturated, sqnr), seconds) in enumerate(rows):
            if layer.output in self.arrays:
                share = "<0.01%" if 0 < saturated < 1e-4 else f"{saturated:.2%}"
                figures = share, f"{sqnr:.1f} dB", f"{seconds * 1e6:,.0f} µs"
                yield index, layer.op, self.arrays[layer.output].shape, *figures
            else:
                yield index, layer.op, "left out" if index in self.left_out else "fused", "", "", ""

    @property
    def _omissions(self) -> list[str]:
        opaque_outputs = [i for i, each in self._blockers.items() if i in each.node.outputs]
        return list(run_notes.describe_left_out(self.left_out, opaque_outputs))

    def notes(self) -> list[str]:
        """Return which layers were left out, supplied, rewritten, run on a fallback runtime or not
        bit-exact, and which reproduce a bug of the real library."""
        supplied = ((self.plan.layer_indices[i], "supplied, not computed") for i in self.supplied)
        executed = run_notes.describe_execution(self.plan, self._executors, self._arrays)
        notes = [*self._omissions, *group_notes(supplied), *executed]
        if (layer_index := self.first_inexact_layer) is not None:
            notes.append(f"Not bit-exact on {self.runtime}, from layer {layer_index} on.")
        return notes
