"""The int32 sums of a transposed convolution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.recipes.transposed_windows import Phase, TransposedWindows


@dataclass(frozen=True, eq=False)
class TransposedAccumulate(Accumulate):
    """It compiles to one convolution for each phase, which skips the taps between the inputs."""

    windows: TransposedWindows

    def compile(
        self, formula: Callable[..., Any], parameters: Sequence[Any]
    ) -> Callable[[Inputs], np.ndarray] | None:
        if self._padding != self.input_offset:  # then the skipped taps contribute
            return None
        runners = []
        for phase in self.windows.split_phases(self.filters, self.weight_offset):
            if (runner := self._build_convolution(phase).compile(formula, parameters)) is None:
                return None
            runners.append((phase.outputs, runner))

        def run_phases(inputs: Inputs) -> np.ndarray:
            out = None
            for outputs, runner in runners:
                values = runner(inputs)
                out = np.empty(self.shape, values.dtype) if out is None else out
                _view_pixels(out)[outputs] = _view_pixels(values)
            assert out is not None
            return out

        return run_phases

    def _build_convolution(self, phase: Phase) -> Accumulate:
        shape = phase.windows.batch, *phase.windows.extent, self.shape[-1]
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values.update(windows=phase.windows, filters=phase.filters, shape=shape)
        return Accumulate(**values)


def _view_pixels(array: np.ndarray) -> np.ndarray:
    """Return a view with one element for each pixel, which a strided copy moves as a whole."""
    return array.view(f"V{array.shape[-1] * array.itemsize}")[..., 0]
