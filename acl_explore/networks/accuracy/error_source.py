"""An entry of an accuracy report's ranking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from acl_explore.networks.accuracy.experiments import ErrorSplit
from acl_explore.networks.accuracy.sources import Source


@dataclass(frozen=True, eq=False, repr=False)
class ErrorSource:
    """What one layer's weights, or its output type, cause at the network's outputs.

    Attributes
    ----------
    layer_index : int or None
        None for the type of a quantised input.
    source : {"weights", "activations"}
    op, name : str
    mean_error : float
        Σ ‖error‖ ÷ Σ ‖output‖ over the samples, when only this source is quantised. It orders the
        ranking, since a single clipped sample can decide the SQNR.
    sqnr : float
        The outputs' SQNR in dB, in the same experiment.
    share : float
        Its fraction of the sum of all the sources' `mean_error` squared.
    sample_count : int
        How many samples it was measured on.
    """

    layer_index: int | None
    source: str
    op: str
    name: str
    mean_error: float
    sqnr: float
    share: float
    sample_count: int
    _source: Source
    _split_errors: Callable[[Sequence[ErrorSource]], list[ErrorSplit]]

    @property
    def split(self) -> ErrorSplit:
        """The error as clipping, resolution and bias, at the outputs and for each channel."""
        return self._split_errors([self])[0]

    @property
    def description(self) -> str:
        if self.layer_index is None:
            return f"the type of input {self.name!r}"
        noun = "weights" if self.source == "weights" else "output type"
        return f"the {noun} of layer {self.layer_index} ({self.op})"

    def __repr__(self) -> str:
        return f"{self.description}: {self.sqnr:.1f} dB alone, {self.share:.1%} of the error"
