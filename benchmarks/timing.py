"""Times functions in interleaved rounds, so that background load affects each equally."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


def measure_best_times(
    functions: Mapping[str, Callable[[], object]], seconds: float = 0.5
) -> dict[str, float]:
    """Return each function's minimum time in seconds, after a warm-up call that may compile."""
    for function in functions.values():
        function()
    best_times = dict.fromkeys(functions, float("inf"))
    deadline, round_count = time.perf_counter() + seconds, 0
    while round_count < 3 or time.perf_counter() < deadline:
        for name, function in functions.items():
            for _ in range(3):  # the first call warms the CPU caches
                start = time.perf_counter()
                function()
                best_times[name] = min(best_times[name], time.perf_counter() - start)
        round_count += 1
    return best_times


class Measurement(NamedTuple):
    """One comparison. `target_speedup` is relative to the fastest peer."""

    name: str
    seconds: float
    peer_seconds: Mapping[str, float]
    target_speedup: float | None = None
    limit_seconds: Mapping[str, float] = {}  # what the hardware needs, by limit

    @property
    def speedup(self) -> float:
        return min(self.peer_seconds.values()) / self.seconds


def compare_with_peers(
    name: str,
    function: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    target_speedup: float | None = None,
    seconds: float = 0.5,
    limits: Mapping[str, Callable[[], object]] = {},
) -> Measurement:
    """Time `function`, its `peers` and its `limits` for at least `seconds`."""
    times = measure_best_times({"acl_explore": function, **peers, **limits}, seconds)
    limit_seconds = {limit: times.pop(limit) for limit in limits}
    return Measurement(name, times.pop("acl_explore"), times, target_speedup, limit_seconds)
