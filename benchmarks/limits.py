"""This machine's limits on one core: the time to copy a job's bytes, or to issue its products."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

import numpy as np
from llvmlite import ir
from numba.core import cgutils

import acl_explore as ax
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.step import Program
from acl_explore.core.recipes.transposed_accumulate import TransposedAccumulate
from acl_kernels.emitter import I32, StageEmitter
from acl_kernels.memory import allocate_aligned
from acl_kernels.planner import Calls, Planner
from acl_kernels.target import TARGET
from acl_kernels.tile import Product, emit_products
from benchmarks.timing import Measurement, compare_with_peers

_CHAIN_COUNT = 12  # independent sums, enough to hide the instructions' latency


def compare_case(
    name: str,
    case: ax.Case,
    runtime: str,
    peers: Mapping[str, Callable[[], object]],
    target_speedup: float | None = None,
    seconds: float = 0.3,
) -> Measurement:
    """Time `case.run(runtime)`, its peers and its limits."""
    limits = create_limit_runners([case], runtime)
    return compare_with_peers(
        name, partial(case.run, runtime), peers, target_speedup, seconds, limits
    )


def create_limit_runners(cases: Iterable[ax.Case], runtime: str) -> dict[str, Callable[[], object]]:
    """Return a function for each limit of running `cases`. The slowest is the one that binds."""
    byte_count, product_count, kind = 0, 0, Product.BYTES if TARGET.dot else Product.SHORTS
    for case in cases:
        size = math.prod(case.shape)
        byte_count += size * np.dtype(case.output.dtype.storage).itemsize
        byte_count += sum(array.nbytes for array in case.arrays.values())
        for step in Program(case.recipe(runtime).steps).sources:
            if isinstance(step, Accumulate) and not isinstance(step, TransposedAccumulate):
                product_count += size * step.depth
                kind = Product.SATURATING if step.saturates_pairs else kind
    source, target = (allocate_aligned((byte_count // 2,), np.uint8) for _ in range(2))
    source[:] = 1  # untouched pages would all share one physical page
    limits: dict[str, Callable[[], object]] = {"copy": partial(np.copyto, target, source)}
    if product_count:
        limits["products"] = _create_product_runner(kind, product_count)
    return limits


def _create_product_runner(kind: Product, product_count: int) -> Callable[[], object]:
    products_per_step = _CHAIN_COUNT * TARGET.lanes * (2 if kind == Product.SHORTS else 4)
    planner = Planner()
    sums = planner.allocate((_CHAIN_COUNT, TARGET.lanes), np.int32)
    step_count = product_count // products_per_step
    planner.add_pass(
        0, Calls(_compile_peak(kind), np.zeros(1), step_count, 0, [planner.locate(sums)])
    )
    return partial(planner.build_schedule(sums).run, ())


@cache
def _compile_peak(kind: Product) -> int:
    """Compile a loop of the tile's dot products on registers alone."""
    emitter, vector = StageEmitter(1), ir.VectorType(I32, TARGET.lanes)
    builder = emitter.builder
    addresses = [emitter.entries[0][0] + 4 * TARGET.lanes * i for i in range(_CHAIN_COUNT)]
    sums = [cgutils.alloca_once_value(builder, address.load(vector)) for address in addresses]
    weights = addresses[0].load(vector)
    with emitter.rows.emit_loop():
        for pointer in sums:
            total = builder.load(pointer)
            builder.store(emit_products(kind, builder, total, total, weights), pointer)
    for address, pointer in zip(addresses, sums, strict=True):
        address.store(builder.load(pointer))
    return emitter.compile()
