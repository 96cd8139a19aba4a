"""A new process with an empty kernel cache, against the same process with a warm one."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import create_python_runner
from benchmarks.networks import MODELS
from benchmarks.timing import Measurement, compare_with_peers

EMPTY_CACHE_SCRIPT = """
import os, tempfile
os.environ["ACL_EXPLORE_CACHE"] = tempfile.mkdtemp(dir=".")
"""
NETWORK_SCRIPT = """
import sys, acl_explore as ax
network = ax.Network.load(sys.argv[1])
network.run(network.preprocess("cat"))
"""


def run_benchmarks() -> Iterator[Measurement]:
    commands = {"ax.explore()": ["import acl_explore as ax; ax.explore()"]}
    for types, file in MODELS.items():
        if (path := Path(os.environ.get("ACL_EXPLORE_MODELS", ""), file)).exists():
            commands[f"MobileNet v2 {types}"] = [NETWORK_SCRIPT, str(path.resolve())]
    with tempfile.TemporaryDirectory() as directory:
        for name, (script, *arguments) in commands.items():
            cold, warm = (
                create_python_runner(directory, "-c", prefix + script, *arguments)
                for prefix in (EMPTY_CACHE_SCRIPT, "")
            )
            yield compare_with_peers(f"first {name}", cold, {"warm cache": warm}, seconds=0)
