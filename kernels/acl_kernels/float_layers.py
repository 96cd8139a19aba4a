"""Fast float32 layers and error sums, for measuring accuracy. They model no library's bits."""

from dataclasses import replace

import numpy as np

from acl_kernels.jit import kernel
from acl_kernels.memory import as_read_only
from acl_kernels.windows import Windows

_BLOCK_SIZE = 1024  # elements that are summed in float32
_MAX_COLUMN_SIZE = 2**20  # elements of one im2col buffer


class Float32Layer:
    """Computes clip(Σ window × filter + bias, *bounds), as (pixels, outputs).

    `filters` is (*kernel, inputs, outputs), or (*kernel, outputs) for a depthwise convolution.
    """

    def __init__(
        self, filters: np.ndarray, bias: np.ndarray, bounds: tuple[float, float], windows: Windows
    ) -> None:
        output_count = filters.shape[-1]
        self.is_depthwise = filters.ndim == len(windows.kernel) + 1
        self.repeat_count = output_count // windows.channels if self.is_depthwise else 1
        self.windows = w = replace(windows, channels=windows.channels * self.repeat_count)
        self.filters = np.array(filters.reshape(-1, output_count), np.float32, order="C")
        self.bias, self.bounds = np.array(bias, np.float32), np.array(bounds, np.float32)
        self.window_offsets = w.get_window_offsets().astype(np.uint64)
        self.tap_offsets = w.get_tap_offsets().astype(np.uint64)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        w, (row_size, output_count) = self.windows, self.filters.shape
        padded = self._pad_input(x if self.repeat_count == 1 else x.repeat(self.repeat_count, -1))
        sums = np.empty((w.pixels, output_count), np.float32)
        if self.is_depthwise:
            _sum_depthwise(padded, self.window_offsets, self.tap_offsets, self.filters, sums)
        elif len(self.tap_offsets) == 1 and w.size == w.extent and padded.size == x.size:
            np.matmul(padded.reshape(-1, row_size), self.filters, out=sums)
        else:
            step = max(_MAX_COLUMN_SIZE // row_size, 1)
            for start in range(0, w.pixels, step):
                offsets = self.window_offsets[start : start + step]
                columns = np.empty((len(offsets), len(self.tap_offsets), w.channels), np.float32)
                _gather_windows(padded, offsets, self.tap_offsets, columns)
                np.matmul(columns.reshape(-1, row_size), self.filters, out=sums[start:][:step])
        _add_bias_and_clip(sums, self.bias, *self.bounds)
        return sums

    def _pad_input(self, x: np.ndarray) -> np.ndarray:
        w, x = self.windows, np.ascontiguousarray(x, np.float32)
        padded = x.reshape(w.input_shape) if w.padded_shape == w.input_shape else w.pad_input(x, 0)
        return as_read_only(padded.ravel())


@kernel(fastmath={"contract"})
def _sum_depthwise(
    x: np.ndarray, windows: np.ndarray, taps: np.ndarray, filters: np.ndarray, sums: np.ndarray
) -> None:
    channel_count = np.uint64(sums.shape[1])  # unsigned indices vectorise
    for pixel in range(np.uint64(len(windows))):
        for channel in range(channel_count):
            sums[pixel, channel] = 0
        for tap in range(np.uint64(len(taps))):
            start = windows[pixel] + taps[tap]
            for channel in range(channel_count):
                sums[pixel, channel] += x[start + channel] * filters[tap, channel]


@kernel
def _gather_windows(x: np.ndarray, windows: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    for pixel in range(np.uint64(len(windows))):
        for tap in range(np.uint64(len(taps))):
            start = windows[pixel] + taps[tap]
            for channel in range(np.uint64(out.shape[2])):
                out[pixel, tap, channel] = x[start + channel]


@kernel
def _add_bias_and_clip(sums: np.ndarray, bias: np.ndarray, low: float, high: float) -> None:
    for pixel in range(np.uint64(len(sums))):
        for channel in range(np.uint64(len(bias))):
            total = sums[pixel, channel] + bias[channel]
            total = low if total < low else total
            sums[pixel, channel] = high if total > high else total


def compute_error_sums(
    codes: np.ndarray, expected: np.ndarray, scale: float, offset: int, limits: tuple[float, float]
) -> tuple[float, float, int]:
    """Return Σ expected², Σ (scale × (codes − offset) − expected)², and how many elements of the
    float32 array `expected` lie outside `limits`."""
    arrays = as_read_only(codes.ravel()), as_read_only(expected.ravel())
    return _sum_errors(*arrays, *np.array([scale, offset, *limits], np.float32))  # type: ignore[no-any-return]


@kernel(fastmath={"reassoc", "contract"})
def _sum_errors(
    codes: np.ndarray, expected: np.ndarray, scale: float, offset: float, low: float, high: float
) -> tuple[float, float, int]:
    signal, noise, clipped_count = 0.0, 0.0, 0
    for start in range(0, len(codes), _BLOCK_SIZE):
        block_signal = block_noise = block_count = np.float32(0)
        for i in range(np.uint64(start), np.uint64(min(start + _BLOCK_SIZE, len(codes)))):
            error = (np.float32(codes[i]) - offset) * scale - expected[i]
            block_signal += expected[i] * expected[i]
            block_noise += error * error
            block_count += np.float32((expected[i] < low) | (expected[i] > high))
        signal += float(block_signal)
        noise += float(block_noise)
        clipped_count += int(block_count)
    return signal, noise, clipped_count
