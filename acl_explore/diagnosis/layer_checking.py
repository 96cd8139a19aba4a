"""Checks each dumped layer of a network on the input that the device gave it."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import FormatError
from acl_explore.core.graph_nodes import Arrays, CaseNode, OpaqueNode
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Clamp
from acl_explore.core.runtime import Runtime, all_runtimes
from acl_explore.core.text_formatting import format_alternatives, format_count
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.causes.targets import sort_by_distance
from acl_explore.diagnosis.comparison import find_mismatches
from acl_explore.diagnosis.configuration import INAPPLICABLE
from acl_explore.diagnosis.diagnose import diagnose
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.dumps.reader import parse_dump
from acl_explore.diagnosis.generic_recipes import compute_activation_bounds
from acl_explore.diagnosis.hypothesis import ARITHMETIC_CAUSES
from acl_explore.diagnosis.report import INCOMPLETE, MATCH, UNEXPLAINED, Diagnosis
from acl_explore.networks.execution import Call
from acl_explore.networks.layer import Layer
from acl_explore.networks.run import Run

WRONG, INHERITED, MISSING, UNCHECKED = "wrong", "inherited", "not dumped", "not checked"


class LayerVerdict(NamedTuple):
    """`status` is "match", "wrong", "inherited", "incomplete", "not dumped" or "not checked"."""

    status: str
    differences: int = 0  # from a run of the whole network
    diagnosis: Diagnosis | None = None  # of a wrong layer that is a modelled operator
    suspects: tuple[int, ...] = ()  # the earlier layers without a dump that may have the bug
    cause: str = ""
    text: str = ""


class LayerChecker:
    """Call `check_layer` for each layer in order."""

    def __init__(
        self, run: Run, device_inputs: Arrays, dumps: dict[int, Any], allow_partial: bool
    ) -> None:
        self._run, self._dumps, self._allow_partial = run, dumps, allow_partial
        # Each tensor's correct value for the operands that the device had.
        self._expected = {index: tensor.data for index, tensor in run.inputs.items()}
        self._observed = self._expected | dict(device_inputs)  # the dump, or else `_expected`
        self._undumped_layers: dict[int, tuple[int, ...]] = {}  # behind each tensor
        self._has_diverged = any(self._differs_from_expected(index) for index in device_inputs)

    def _differs_from_expected(self, index: int) -> bool:
        if index not in self._expected:
            return False
        return bool(find_mismatches(self._observed[index], self._expected[index]).any())

    def check_layer(self, layer_index: int, layer: Layer) -> LayerVerdict:
        run, index = self._run, layer.output
        sources = (self._undumped_layers.get(source, ()) for source in layer.sources.values())
        undumped = self._undumped_layers[index] = tuple(sorted(set().union(*sources)))
        if index not in run.arrays or isinstance(layer.node, OpaqueNode):
            if index in run.arrays:  # supplied
                self._expected[index] = self._observed[index] = run.arrays[index]
                self._undumped_layers[index] = ()
            if layer_index in run.fused and index not in self._dumps:
                return LayerVerdict(MISSING)
            default = "the runtime never stores it" if layer_index in run.fused else "it is opaque"
            return LayerVerdict(UNCHECKED, text=run.left_out.get(layer_index, default))
        expected = run.plan.compute_tensor(index, self._observed)
        self._expected[index] = self._observed[index] = expected
        self._undumped_layers[index] = *undumped, layer_index
        if index not in self._dumps:
            return LayerVerdict(MISSING)
        try:
            dump = parse_dump(self._dumps[index], run.tensors[index].type, expected.shape)
            return self._check_dump(layer, dump, undumped)
        except FormatError as error:
            raise FormatError(f"layer {layer_index}, tensor {index}: {error}") from error

    def _check_dump(
        self, layer: Layer, dump: ParsedDump, undumped: tuple[int, ...]
    ) -> LayerVerdict:
        index = layer.output
        if (result := self._diagnose(layer, self._observed, dump)) is None:
            return self._compare_directly(layer, read_like(dump, self._expected[index]), undumped)
        diagnosis, positions = result
        has_bad_operand = any(map(self._differs_from_expected, layer.sources.values()))
        if has_bad_operand and diagnosis.differences and not diagnosis.passes(ARITHMETIC_CAUSES):
            # An operand's dump may be wrong, and not the tensor that this layer read.
            second = (self._diagnose(layer, self._expected, dump) or result)[0]
            if (second.differences > 0, second.remaining) <= (True, diagnosis.remaining):
                diagnosis = second
                self._expected[index] = self._run.plan.compute_tensor(index, self._expected)
        observed = diagnosis.comparison.observed
        self._observed[index] = np.array(self._expected[index], order="C")
        expected = self._expected[index].flat[positions]
        values = _restore_digits(observed.values, observed.uncertainty, expected)
        self._observed[index].flat[positions] = values.astype(self._observed[index].dtype)
        if not diagnosis.is_partial:
            self._undumped_layers[index] = ()
        difference_count = self._count_run_differences(index, values, positions)
        if diagnosis.verdict == INCOMPLETE:
            return LayerVerdict(INCOMPLETE, difference_count, text=diagnosis.sentence)
        if diagnosis.verdict == MATCH:
            return self._accept(difference_count)
        self._has_diverged = True
        suspects = undumped if diagnosis.remaining else ()
        cause = diagnosis.findings[0].cause if diagnosis.findings else UNEXPLAINED
        text = diagnosis.sentence
        if suspects and (
            runtimes := self._find_matching_runtimes(suspects, index, values, positions)
        ):
            cause = "rounding"
            text = f"Explained: those layers are bit-exact with {format_alternatives(runtimes)}."
        return LayerVerdict(WRONG, difference_count, diagnosis, suspects, cause, text)

    def _count_run_differences(self, index: int, values: np.ndarray, positions: Any) -> int:
        return int(find_mismatches(values, self._run.arrays[index].flat[positions]).sum())

    def _accept(self, difference_count: int) -> LayerVerdict:
        is_inherited = difference_count and self._has_diverged
        return LayerVerdict(INHERITED if is_inherited else MATCH, difference_count)

    def _compare_directly(
        self, layer: Layer, values: np.ndarray, undumped: tuple[int, ...]
    ) -> LayerVerdict:
        """Check a layer that is not one kernel call, and so has no case to diagnose."""
        index, expected = layer.output, self._expected[layer.output]
        self._observed[index], self._undumped_layers[index] = values.astype(expected.dtype), ()
        difference_count = self._count_run_differences(index, values.ravel(), np.s_[:])
        if not (mismatch_count := int(find_mismatches(values, expected).sum())):
            return self._accept(difference_count)
        self._has_diverged = True
        text = f"It differs on {format_count(mismatch_count, 'element')}"
        if expected.dtype.kind == "f":
            return LayerVerdict(UNCHECKED, difference_count, text=f"{text}, but has no error bound")
        text += ", but is not a single modelled operator, so no cause was tested."
        return LayerVerdict(WRONG, difference_count, None, undumped, UNEXPLAINED, text)

    def _diagnose(
        self, layer: Layer, arrays: Arrays, dump: ParsedDump
    ) -> tuple[Diagnosis, np.ndarray] | None:
        """Return the diagnosis, and the flat tensor index of each element that it compared."""
        if (call := self._find_call(layer, arrays)) is None:
            return None
        shape = self._expected[layer.output].shape
        flat_indices = np.arange(math.prod(shape)).reshape(shape)
        order = call.node.to_result_layout(flat_indices, call.case).ravel()
        if call.node.output_axes is not None:
            dump = _reorder_dump(dump, order, shape)
        diagnosis = diagnose(call.case, dump, call.runtime, allow_partial=self._allow_partial)
        return diagnosis, order[diagnosis.comparison.positions]

    def _find_call(self, layer: Layer, arrays: Arrays) -> Call | None:
        """Return a call whose result is the layer's output, with a separate activation re-fused."""
        calls = list(self._run.plan.iterate_calls(layer.output, arrays))
        if not calls or layer.output not in calls[-1].node.outputs:
            return None
        first, last = calls[0], calls[-1]
        is_split = len(calls) == 2 and last.case.operator.category is Category.ACTIVATION
        if is_split and isinstance(layer.node, CaseNode) and layer.case:
            runtime = _create_fused_runtime(first.runtime, layer.case)
            return Call(layer.node.bind_case(layer.case, arrays), runtime, layer.node)
        return last

    def _find_matching_runtimes(
        self, suspects: tuple[int, ...], index: int, values: np.ndarray, positions: np.ndarray
    ) -> list[str]:
        """Return the libraries that compute `values` from the dumps before the `suspects`."""
        network, names = self._run.network, []
        recomputed = {index, *(network.layers[i].output for i in suspects)}
        arrays = {i: array for i, array in self._observed.items() if i not in recomputed}
        for runtime in sort_by_distance(all_runtimes().values(), self._run.runtime):
            with suppress(*INAPPLICABLE):
                result = network.get_plan(runtime).compute_tensor(index, arrays)
                if np.array_equal(result.flat[positions], values):
                    names.append(runtime.name)
        return names


def read_like(dump: ParsedDump, expected: np.ndarray) -> np.ndarray:
    """Return the whole dump in the shape of `expected`, without the errors of printing it."""
    values = dump.to_array(expected.shape).ravel()
    dump.check_radix(expected)
    dump.check_precision(expected)
    return _restore_digits(values, dump.uncertainty, expected.ravel()).reshape(expected.shape)


def _restore_digits(
    values: np.ndarray, uncertainty: np.ndarray | None, expected: np.ndarray
) -> np.ndarray:
    """Replace each printed float with the expected one, if that has the same printed digits."""
    if uncertainty is None or values.dtype.kind != "f":
        return values
    tolerance = uncertainty + np.abs(np.spacing(values)) / np.float64(2)
    return np.where(find_mismatches(values, expected, tolerance), values, expected)


def _reorder_dump(dump: ParsedDump, order: np.ndarray, shape: Shape) -> ParsedDump:
    """Return the dump in the layout whose element i is the tensor's element `order[i]`."""
    if dump.indices is None:
        dump.to_array(shape)  # raises unless the size matches
        return dump.reorder(order, None)
    indices = np.argsort(order)[dump.indices]
    return dump.reorder(np.argsort(indices), np.sort(indices))


def _create_fused_runtime(base: Runtime, template: Case) -> Runtime:
    """Return `base`, which runs an activation as a second call, as if it made only one."""

    def build_recipe(case: Case) -> Recipe:
        bounds = compute_activation_bounds(case, case.attrs["activation"])
        clamp = Clamp(*map(case.output.dtype.compute_type, bounds))
        return case.replace(activation=None).recipe(base).rewrite(lambda steps: (*steps, clamp))

    runtime = Runtime(base.name, base.description, listed=False)
    runtime.models(template.op, features=template.features)(build_recipe)
    return runtime
