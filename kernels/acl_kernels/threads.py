"""One thread pool for all kernels. Numba's `parallel=True` aborts if two threads call it."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import numba

# The cores available to this process, unless $NUMBA_NUM_THREADS overrides the count.
CORE_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

# The unit of work is one elementwise result, about 0.1 ns.
MIN_WORK_PER_THREAD = 1 << 20
MAX_WORK_PER_CHUNK = 1 << 28  # bounds the latency of Ctrl-C

_thread_count = CORE_COUNT


def set_threads(count: int | None = None) -> None:
    """Set the number of threads that process large tensors.

    Parameters
    ----------
    count : int, optional
        At least 1. The default is the number of available cores, or $NUMBA_NUM_THREADS.
    """
    global _thread_count
    if count is not None and (not isinstance(count, int) or count < 1):
        raise ValueError(f"the number of threads must be a positive integer; got count={count!r}")
    _thread_count = count or CORE_COUNT


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Apply `set_threads` for the duration of a `with` block.

    Parameters
    ----------
    count : int or None
        At least 1, or None for every available core.
    """
    previous_count = _thread_count
    set_threads(count)
    try:
        yield
    finally:
        set_threads(previous_count)


@cache
def _get_pool(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, thread_name_prefix="acl-kernels")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def is_single_chunk(work: int) -> bool:
    """Return whether `work` is too small to split, for other threads or for Ctrl-C."""
    return work < (2 * MIN_WORK_PER_THREAD if _thread_count > 1 else MAX_WORK_PER_CHUNK)


def run_parallel_task(
    task: Callable[..., object], item_count: int, work: int, *arguments: object
) -> None:
    """Call `task(start, stop, *arguments)` on chunks of `range(item_count)`; `work` is the total.

    Each thread takes the next chunk when it is idle, so a busy core does not delay the others.
    The calling thread takes part, and handles KeyboardInterrupt between its chunks.
    """
    if is_single_chunk(work):
        task(0, item_count, *arguments)
        return
    chunk_count = min(
        item_count, work // MIN_WORK_PER_THREAD, max(8 * _thread_count, work // MAX_WORK_PER_CHUNK)
    )
    spans = iter(
        list(pairwise(item_count * index // chunk_count for index in range(chunk_count + 1)))
    )

    def run_chunks() -> None:
        for span in spans:
            task(*span, *arguments)

    futures, worker_count = list[Future[None]](), _thread_count - 1
    try:
        for _ in range(min(worker_count, chunk_count - 1)):
            futures.append(_get_pool(worker_count).submit(run_chunks))
        run_chunks()
    finally:  # discard pending chunks and wait: running tasks hold the arrays' raw addresses
        list(spans)
        for future in futures:
            if not future.cancel():
                future.result()
