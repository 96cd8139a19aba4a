"""Weighted sums over sliding windows in float64, one kernel tap at a time."""

from itertools import batched
from typing import Any

import numpy as np

from acl_kernels.broadcast import assign_formula, pad_array
from acl_kernels.planner import Planner, run_once
from acl_kernels.windows import Windows

_TAPS_PER_PASS = 9


def compute_window_sums(x: np.ndarray, filters: np.ndarray, windows: Windows) -> np.ndarray:
    """Return Σ window × filter, as (batch, *extent, outputs). Padding counts as zero.

    `filters` is (*kernel, inputs, outputs), or (*kernel, outputs) for a depthwise convolution.
    """
    x, filters = x.reshape(windows.input_shape), filters.astype(np.float64, copy=False)
    shape = windows.batch, *windows.extent, filters.shape[-1]
    if filters.ndim == len(windows.kernel) + 1:
        return run_once(_sum_depthwise, x, filters, windows).reshape(shape)
    padded, total = run_once(pad_array, x, windows.padding, np.float64(0)), None
    for tap in np.ndindex(windows.kernel):
        products = windows.view_tap(padded, tap).reshape(-1, windows.channels) @ filters[tap]
        total = products if total is None else np.add(total, products, out=total)
    assert total is not None
    return total.reshape(shape)


def _add_products(total: Any, *factors: Any) -> Any:
    for x, weight in batched(factors, 2, strict=True):
        total = total + x * weight
    return total


def _sum_depthwise(
    planner: Planner, x: np.ndarray, filters: np.ndarray, windows: Windows
) -> np.ndarray:
    w, padded = windows, pad_array(planner, x, windows.padding, np.float64(0))
    filters = filters.reshape(*w.kernel, w.channels, -1)
    groups = list(batched(np.ndindex(w.kernel), _TAPS_PER_PASS, strict=False))
    shape = w.batch, *w.extent, *filters.shape[-2:]
    # A stage's output must not alias its operands, so the totals alternate between two arrays.
    buffers = [planner.allocate(shape, np.float64) for _ in groups[:2]]
    total: Any = np.float64(0)
    for i, taps in enumerate(groups):
        pairs = ((w.view_tap(padded, tap)[..., None], filters[tap]) for tap in taps)
        operands = [total, *(factor for pair in pairs for factor in pair)]
        assign_formula(planner, _add_products, operands, total := buffers[i % 2])
    return np.asarray(total)
