"""The output was computed in tiles, and their borders or some of the tiles are wrong."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from acl_explore.core.types.tensor import Tensor
from acl_explore.diagnosis.causes import indexing, loop
from acl_explore.diagnosis.causes.region import NUMERIC_CAUSES, generate_region_hypotheses
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis
from acl_explore.diagnosis.location import find_error_region, get_axis_noun
from acl_kernels.windows import Windows

_HALO_FILLS: dict[str, dict[str, Any]] = {  # the options of np.pad
    "was padded like a separate image": {},
    "read code 0 beyond its border": {"constant_values": 0},
    "replicated its border": {"mode": "edge"},
}
_MAX_TILE_COUNT = 1024


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, configuration = comparison.case, comparison.configuration
    if configuration.order or configuration.region:
        return
    if case.operator.build_windows and "padding" in case.attrs and comparison.has_large_errors:
        yield from _generate_halo_hypotheses(comparison, case.operator.build_windows(case))
    smallest = find_error_region(comparison)
    for region in filter(None, (smallest, smallest and smallest.simplified)):
        causes = *NUMERIC_CAUSES, loop.CAUSE, indexing.CAUSE
        yield from generate_region_hypotheses(
            comparison, region.contains, region.text, 10 + region.cost, causes, keeps_cause=True
        )


def _generate_halo_hypotheses(
    comparison: OutputComparison, windows: Windows
) -> Iterator[FaultHypothesis]:
    case = comparison.case
    rows = comparison.significant_error_rows
    positions = comparison.observed.get_positions(rows[:: 1 + len(rows) // 512])
    _, *coordinates, _ = np.unravel_index(positions, case.shape)
    crossings = []  # for each axis and tile size: whether each error's window leaves its tile
    for axis, coordinate in enumerate(coordinates):
        stride, span = windows.stride[axis], (windows.kernel[axis] - 1) * windows.dilation[axis]
        first = coordinate * stride - windows.before[axis]
        ends = np.clip([first, first + span], 0, windows.size[axis] - 1) // stride
        lengths = range(windows.extent[axis], 1, -1)  # the extent itself means no tiling
        last_index = windows.extent[axis] - 1
        crossings.append(
            {n: np.any(ends.clip(max=last_index) // n != coordinate // n, 0) for n in lengths}
            or {1: coordinate < 0}
        )
    tilings = [
        sizes
        for sizes in product(*(_select_tile_sizes(axis) for axis in crossings))
        if np.any([axis[n] for axis, n in zip(crossings, sizes, strict=True)], 0).all()
    ]
    tilings.sort(key=partial(_count_tiles, windows))
    for sizes in (s for s in tilings[:2] if _count_tiles(windows, s) <= _MAX_TILE_COUNT):
        tile_sizes = {a: n for a, n in enumerate(sizes) if n < windows.extent[a]}
        tile = " by ".join(
            f"{n} {get_axis_noun(case, OUTPUT, a + 1)}s" for a, n in tile_sizes.items()
        )
        for rank, (phrase, pad_options) in enumerate(_HALO_FILLS.items()):
            text = f"the input's halo was missing: each tile of {tile} {phrase}"
            apply = partial(_run_in_tiles, tile_sizes, pad_options)
            yield FaultHypothesis(text, 11 + 2 * len(tile_sizes) + rank, apply)


def _select_tile_sizes(crossings: dict[int, np.ndarray]) -> list[int]:
    """Return no tiling, and the sizes whose borders hold the most errors for their count."""
    extent = max(crossings)
    ranked = sorted(
        crossings, key=lambda size: -crossings[size].mean() + 2 * math.ceil(extent / size) / extent
    )
    complete = [size for size, mask in crossings.items() if mask.all()]
    return list(dict.fromkeys([extent, *complete[:2], *ranked[:3]]))


def _count_tiles(windows: Windows, sizes: tuple[int, ...]) -> int:
    return math.prod(math.ceil(n / size) for n, size in zip(windows.extent, sizes, strict=True))


def _run_in_tiles(
    tile_sizes: dict[int, int], pad_options: dict[str, Any], configuration: KernelConfiguration
) -> KernelConfiguration:
    """The tiles are computed when they are needed, with the kernel of the final configuration."""
    shape = configuration.case.shape
    sizes = [tile_sizes.get(axis, extent) for axis, extent in enumerate(shape[1:-1])]

    def predict_tiles(base: KernelConfiguration, positions: np.ndarray) -> np.ndarray:
        batch, *coordinates, channel = np.unravel_index(positions, shape)
        tiles, local = np.divmod(coordinates, np.array(sizes)[:, None])
        keys = np.ravel_multi_index(tuple(tiles), shape[1:-1])
        order = np.argsort(keys, kind="stable")
        values = np.empty(len(positions), base.case.output.dtype.compute_type)
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            tile = _configure_tile(base, tiles[:, rows[0]] * sizes, sizes, pad_options)
            indices = batch[rows], *local[:, rows], channel[rows]
            values[rows] = tile.predict_at(np.ravel_multi_index(indices, tile.case.shape))
        return values

    return replace(configuration, evaluator=predict_tiles)


def _configure_tile(
    configuration: KernelConfiguration, starts: Any, sizes: list[int], pad_options: dict[str, Any]
) -> KernelConfiguration:
    case = configuration.case
    assert case.operator.build_windows
    windows, crop, halo, padding = case.operator.build_windows(case), [slice(None)], [(0, 0)], []
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        stride, (before, after) = windows.stride[axis], case.attrs["padding"][axis]
        is_last = start + size >= windows.extent[axis]
        crop.append(slice(start * stride, None if is_last else (start + size) * stride))
        if not is_last:
            span = (windows.kernel[axis] - 1) * windows.dilation[axis] + 1
            after = max(span - stride - before, 0)
        inner = (before * bool(start), after * (not is_last)) if pad_options else (0, 0)
        halo.append(inner)
        padding.append((before - inner[0], after - inner[1]))
    x = np.pad(case.arrays["x"][tuple(crop)], [*halo, (0, 0)], **pad_options)
    tile = case.replace(x=Tensor(x, case.inputs["x"].type), padding=padding)
    if tile.shape_error:
        raise ValueError(tile.shape_error)
    return replace(
        configuration,
        builder=GenericRecipeBuilder(tile),
        evaluator=None,
        patches=(),
        order=None,
        region=None,
    )


CAUSE = Cause(
    "tiling",
    _generate_hypotheses,
    "Check how the work is split into tiles or threads. A tile's input must include the halo: the "
    "adjacent rows and columns that its windows overlap.",
    is_structural=True,
)
