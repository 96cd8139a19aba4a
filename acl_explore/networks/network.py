"""A Network: a model that can be loaded, run, compared, changed, quantised and saved."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import FormatError, NotModelled
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import Arrays, CaseNode, create_placeholder
from acl_explore.core.io.files import PathLike, atomic_write
from acl_explore.core.runtime import DEFAULT_RUNTIME, RuntimeLike, find_runtime
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM16,
    DType,
    as_dtype,
)
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Reasons
from acl_explore.networks.alignment import link_reference
from acl_explore.networks.comparison import Comparison
from acl_explore.networks.datasets import Dataset, Sample, index_inputs
from acl_explore.networks.floats import compute_float_tensors
from acl_explore.networks.formats import (
    UnsupportedModel,
    has_model_signature,
    read_graph,
    write_graph,
)
from acl_explore.networks.inputs import parse_inputs, parse_supplied
from acl_explore.networks.model import Model
from acl_explore.networks.node_executor import get_parameter_names
from acl_explore.networks.normalization import create_probe_inputs, freeze_shapes, normalize_graph
from acl_explore.networks.preprocessing import Preprocessing
from acl_explore.networks.quantization import retyping
from acl_explore.networks.quantization.calibration import Calibration
from acl_explore.networks.quantization.changes import Calibrator, Options, apply_options
from acl_explore.networks.quantization.conversions import convert_edges
from acl_explore.networks.run import Run
from acl_kernels.arithmetic import Overflow, Rounding

MAX_CACHED_SHAPES = 4
_UNCHANGED: Any = object()


@dataclass(frozen=True, eq=False, repr=False)
class Network(Model):
    """An immutable graph of layers, from `Network.load`, `mobilenet` or a `NetworkBuilder`."""

    _specialized: dict[object, Network] = field(default_factory=dict, init=False)

    @classmethod
    def load(cls, source: PathLike | bytes) -> Network:
        """Return the network in a .tflite or .onnx file, given by its path or its content."""
        name = "the model" if isinstance(source, bytes) else Path(source).name
        try:
            graph = read_graph(source)
            return cls(graph, name, **_parse_annotations(graph.annotations))
        except ValueError as error:
            error_type = UnsupportedModel if isinstance(error, NotModelled) else FormatError
            raise error_type(f"cannot load {name}: {error}") from error

    @classmethod
    def from_case(cls, case: Case) -> Network:
        """Return one layer, whose weights and bias are constants. Its other inputs are inputs."""
        if case.shape_error:
            raise ValueError(case.shape_error)
        inputs = {n: x for n, x in case.inputs.items() if n not in get_parameter_names(case)}
        placeholders = {name: create_placeholder(x.shape, x.type) for name, x in inputs.items()}
        sources = {name: index for index, name in enumerate(inputs)}
        specs = {sources[name]: TensorSpec(name, x.type, x.shape) for name, x in inputs.items()}
        node = CaseNode.from_case(case.op, case.replace(**placeholders), sources, len(sources))
        return cls(Graph((node,), specs, tuple(specs), node.outputs), case.op)

    def to_tflite(self) -> bytes:
        """Return a .tflite file. Tensors keep their indices; labels go in its metadata."""
        return self._export(".tflite")

    def save(self, path: PathLike) -> None:
        """Write the network atomically, in the format that `path`'s suffix names.

        An existing file is replaced only if it is a model of that format.
        """
        suffix = Path(path).suffix
        content = self._export(suffix)
        with atomic_write(path, f"{suffix} model", has_model_signature) as file:
            file.write(content)

    def _export(self, suffix: str) -> bytes:
        annotations = b""
        if self.labels or self.preprocessing != Preprocessing():
            fields = {"labels": self.labels, "preprocessing": asdict(self.preprocessing)}
            annotations = json.dumps(fields).encode()
        return write_graph(replace(self.graph, annotations=annotations), suffix)

    def validate(self, runtime: RuntimeLike = DEFAULT_RUNTIME) -> Reasons:
        """Return every reason for which `runtime` rejects a layer.

        Returns
        -------
        Reasons
            A list of strings. If it is empty, its `not_modelled` names the layers whose result on
            `runtime` is unknown.
        """
        return self.get_plan(runtime).validate()

    def run(
        self,
        x: Any,
        runtime: RuntimeLike = DEFAULT_RUNTIME,
        *,
        reuse: Run | None = None,
        supplied: Mapping[Any, Any] | None = None,
    ) -> Run:
        """Compute every layer's output.

        Parameters
        ----------
        x : array, list or dict
            The input's codes. For several inputs, a list, or a dict by input name.
        runtime : str or Runtime
        reuse : Run, optional
            An earlier run. Only the layers that a change affects are executed again.
        supplied : dict, optional
            Layer outputs by tensor index or name, used in place of computing them. This is how
            the layers after an opaque one are run.

        Returns
        -------
        Run
        """
        inputs = parse_inputs(self.graph, x)
        network = self.specialize(inputs)
        known = parse_supplied(network.graph, supplied) if supplied else None
        return Run(network, inputs, find_runtime(runtime), reuse, known)

    def specialize(self, inputs: Mapping[int, Tensor]) -> Network:
        """Return the network for the shapes of `inputs`: itself, unless a dynamic axis differs."""
        if self.graph.specialize is None:
            return self
        shapes = {index: tensor.shape for index, tensor in inputs.items()}
        if all(shape == self.graph.tensors[index].shape for index, shape in shapes.items()):
            return self
        if (network := self._specialized.get(key := tuple(shapes.items()))) is None:
            if len(self._specialized) >= MAX_CACHED_SHAPES:
                self._specialized.clear()
            network = self._specialized[key] = replace(self, graph=self.graph.specialize(shapes))
        return network

    def compare(
        self,
        x: Any,
        first: RuntimeLike,
        second: RuntimeLike,
        *,
        supplied: Mapping[Any, Any] | None = None,
    ) -> Comparison:
        """Return where two runtimes differ, layer by layer. The arguments are those of `run`."""
        runs = [self.run(x, runtime, supplied=supplied) for runtime in (first, second)]
        return Comparison(runs[0], runs[1])

    def with_reference(self, original: Network, x: Any = None) -> Network:
        """Link a quantised network to its float original, which a file does not contain.

        `Run.in_float` is then the original's, and `change` can quantise the weights again.

        Parameters
        ----------
        original : Network
        x : optional
            An input on which the link is verified. Default: a random one.

        Returns
        -------
        Network

        Raises
        ------
        ValueError
            If the two are not the same model. The message names the first difference.
        """
        if x is None:
            inputs = create_probe_inputs(self.graph)
        else:
            inputs = next(iter(Dataset([x], self))).inputs
        graph = normalize_graph(self.graph, inputs)
        return replace(self, graph=freeze_shapes(link_reference(graph, original.graph, inputs)))

    def change(
        self,
        layer: int | str | Iterable[int | str],
        *,
        scale: float | None = None,
        offset: int | None = None,
        rounding: str | None = _UNCHANGED,
        overflow: str | None = _UNCHANGED,
        samples: Any = None,
        **options: Any,
    ) -> Network:
        """Return a copy in which some layers are quantised or rounded differently.

        Parameters
        ----------
        layer : int, str, or an iterable of them
            Layer indices or names.
        scale, offset : optional
            The output's scale and offset (zero point). The biases of its consumers follow.
        rounding, overflow : str or None, optional
            Policies that replace the runtime's; None restores the runtime's.
        samples : dataset, optional
            Calibration inputs, for `method`, `weight_method="mse"`, `equalize`, `correct_bias`, and
            for quantising a float layer.
        method : {"minmax", "percentile", "mse", "kl"}, optional
            Calibrates the output's range again, with `percentile` (default 99.99) and `headroom`.
        per_channel : bool, optional
            Quantises the weights again, with a scale for each output channel or with one.
        weight_method : {"minmax", "mse"}, optional
            Quantises the weights again. "mse" clips them to minimise the layer's output error.
        equalize : bool
            Cross-layer equalisation of the output's channels with the layers that read them.
        correct_bias : bool
            Subtracts the mean error of the quantised weights from the bias.
        dtype : DType, optional
            QASYMM8, QASYMM8_SIGNED, QSYMM16 or F32, for the layers' inputs and outputs.
            Conversions are inserted around them, which changes later layers' indices.

        Returns
        -------
        Network
        """
        layers = layer if isinstance(layer, Iterable) and not isinstance(layer, str) else [layer]
        indices = [self.layers[self.get_layer_index(each)].output for each in layers]
        if "zero_point" in options and offset is None:
            offset = options.pop("zero_point")
        policies = _parse_policies(rounding=rounding, overflow=overflow)
        graph = self.graph
        if scale is not None or offset is not None:
            graph = retyping.change_output_types(graph, indices, scale, offset)
        graph = retyping.change_policies(graph, indices, policies)
        if options:
            parsed = _parse_options("change", options)
            calibrate = None if samples is None else self._create_calibrator(samples, parsed)
            graph = apply_options(graph, indices, parsed, calibrate)
        return self if graph is self.graph else replace(self, graph=freeze_shapes(graph))

    def quantize(
        self,
        samples: Any,
        dtype: DType | str | None = None,
        *,
        per_channel: bool = True,
        edges: DType | str | None = None,
        float_layers: Iterable[int | str] = (),
        int16_layers: Iterable[int | str] = (),
        **options: Any,
    ) -> Network:
        """Quantise this float network.

        Parameters
        ----------
        samples : dataset
            Calibration inputs, in any form that `debug_accuracy` takes.
        dtype : DType, optional
            The activations' dtype: QASYMM8_SIGNED (the default per channel), QASYMM8 (the default
            per tensor) or QSYMM16. The weights have 8 bits.
        per_channel : bool
            Whether the weights have a scale for each output channel.
        edges : DType, optional
            Another dtype for the network's inputs and outputs: QASYMM8, QASYMM8_SIGNED or F32.
        float_layers, int16_layers : iterable of int or str
            The layers that stay in float, and those that get QSYMM16 activations.
        headroom : float
            Multiplies each range, except where an activation bounds it.
        method, percentile, weight_method, equalize, correct_bias
            As in `change`, for every layer. The default method is "minmax".

        Returns
        -------
        Network
        """
        if any(spec.type and spec.type.dtype.is_quantized for spec in self.graph.tensors.values()):
            raise ValueError("only a float network can be quantised; use change() on this one")
        dtype = dtype or (QASYMM8_SIGNED if per_channel else QASYMM8)
        dtype = parsing.parse_choice("dtype", as_dtype(dtype), (*ASYMMETRIC_8, QSYMM16))
        edges = parsing.parse_choice("edges", as_dtype(edges or dtype), {*ASYMMETRIC_8, F32, dtype})
        parsed = _parse_options("quantize", {"dtype": dtype, "per_channel": per_channel, **options})
        float_indices, int16_indices = (
            {self.layers[self.get_layer_index(layer)].output for layer in layers}
            for layers in (float_layers, int16_layers)
        )
        calibrate = self._create_calibrator(samples, parsed, is_reused=bool(int16_indices))
        graph = normalize_graph(self.graph, folds_all=True)
        indices = graph.producers.keys() - float_indices
        graph = apply_options(graph, indices, parsed, calibrate, includes_edges=True)
        if int16_indices and dtype is not QSYMM16:
            graph = apply_options(graph, int16_indices, Options(QSYMM16), calibrate)
        return replace(
            self, graph=freeze_shapes(graph if edges is dtype else convert_edges(graph, edges))
        )

    def _create_calibrator(
        self, samples: Any, options: Options, is_reused: bool = False
    ) -> Calibrator:
        """Calibration sums in float64, so that the types do not depend on the machine's BLAS."""
        dataset: Iterable[Sample] = Dataset(samples, self)
        if isinstance(samples, Iterator) and (is_reused or options.equalize):
            dataset = list(dataset)

        def calibrate(graph: Graph) -> Calibration:
            def compute_tensors(sample: Sample) -> Arrays:
                return compute_float_tensors(graph, index_inputs(graph, sample.inputs.values()))

            return Calibration(compute_tensors, dataset, options.needs_histograms)

        return calibrate


def _parse_options(method_name: str, options: dict[str, Any]) -> Options:
    parsing.reject_unknown_keys(method_name, "option", options, vars(Options()))
    parsed = Options(**options)
    if "percentile" in options and parsed.method != "percentile":
        raise ValueError(f'percentile needs method="percentile"; got method={parsed.method!r}')
    return parsed


def _parse_policies(**policies: Any) -> dict[str, str | None]:
    choices: dict[str, Any] = {"rounding": Rounding, "overflow": Overflow}
    return {
        name: None if value is None else str(parsing.parse_choice(name, value, choices[name]))
        for name, value in policies.items()
        if value is not _UNCHANGED
    }


def _parse_annotations(annotations: bytes) -> dict[str, Any]:
    """Return the labels and preprocessing that `Network.save` stored."""
    if not annotations:
        return {}
    try:
        fields = json.loads(annotations)
        labels = fields["labels"] and list(fields["labels"])
        return {"labels": labels, "preprocessing": Preprocessing(**fields["preprocessing"])}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"its labels and preprocessing are damaged: {error}") from error
