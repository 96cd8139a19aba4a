"""Call a function in another Python process: native, or on a CPU that qemu emulates.

    with Remote("arm64", "cortex-a53") as python:  # or Remote("x86", "haswell")
        python.call(function, {"x": x}, option=1)  # function(arrays, option=1) -> {name: ndarray}

The other process loads the function's file, which may therefore import only NumPy and the library
under test at module level. A library that aborts terminates that process, not the tests.
"""

import io
import json
import os
import platform
import runpy
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__ as HOST_FEATURES

ARM_PYTHON = Path(os.environ.get("ARM_PYTHON", Path.home() / ".cache/arm-python/python"))
HOST = {"x86_64": "x86", "AMD64": "x86", "aarch64": "arm64", "arm64": "arm64"}.get(
    platform.machine()
)
# qemu emulates no AVX-512, so `cascadelake` needs a host with VNNI.
QEMU_X86_MODELS = {
    "haswell": "Haswell",
    "broadwell": "Broadwell",
    "skylake": "Skylake-Client",
    "znver1": "EPYC",
    "znver2": "EPYC-Rome",
    "znver3": "EPYC-Milan",
}


class Raised(Exception):
    """The function raised an exception; the message is its type and text."""


class Crashed(Exception):
    """The other process terminated during the call. The next call starts a new one."""


def get_command(architecture, cpu=None):
    """Return the command that starts Python on `cpu`, or None if this machine cannot run it.

    `cpu=None` means the host's CPU, or cortex-a76 if the host is not arm64.
    """
    if cpu in (None, "native") and architecture == HOST:
        return [sys.executable]
    if architecture == "arm64":
        return [ARM_PYTHON] if ARM_PYTHON.exists() else None
    if HOST != "x86":
        return None
    if cpu == "cascadelake":
        return [sys.executable] if HOST_FEATURES["AVX512VNNI"] else None
    qemu = shutil.which("qemu-x86_64")
    return qemu and [qemu, "-cpu", QEMU_X86_MODELS[cpu], sys.executable]


def split_target(target):
    """Return the architecture and the CPU (or None) of a name such as "litert-x86@2.5:haswell"."""
    name, _, cpu = target.partition(":")
    return "arm64" if "arm64" in name else "x86", cpu or None


def is_available(architecture, cpu=None):
    """Return whether this machine can run code for `architecture` ("x86" or "arm64") on `cpu`."""
    return get_command(architecture, cpu) is not None


def _send_message(stream, header, arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    stream.write(json.dumps([header, buffer.tell()]).encode() + b"\n" + buffer.getvalue())
    stream.flush()


def _receive_message(stream):
    line = stream.readline()
    if not line:
        raise EOFError
    header, byte_count = json.loads(line)
    return header, dict(np.load(io.BytesIO(stream.read(byte_count))))


class Remote:
    """One Python subprocess on `cpu`, started by the first call."""

    def __init__(self, architecture, cpu=None):
        if architecture == "x86" and cpu not in (*QEMU_X86_MODELS, "cascadelake"):
            cpu = None
        self.architecture, self.cpu = architecture, cpu
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.process:
            self.process.communicate()
            self.process = None

    def _start_process(self):
        if not (command := get_command(self.architecture, self.cpu)):
            raise OSError(f"this machine cannot run {self.architecture} code for cpu={self.cpu!r}")
        return subprocess.Popen(
            [*command, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "ARM_CPU": self.cpu or "cortex-a76"},
        )

    def call(self, function, arrays, **options):
        self.process = self.process or self._start_process()
        header = [function.__code__.co_filename, function.__name__, options]
        with suppress(BrokenPipeError):  # reported below, with the exit status
            _send_message(self.process.stdin, header, arrays)
        try:
            error, results = _receive_message(self.process.stdout)
        except EOFError:
            exit_status = self.process.wait()
            self.close()
            raise Crashed(f"exit status {exit_status}") from None
        if error:
            raise Raised(error)
        return results


def _serve_requests():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's standard output must not reach the pipe
    load_module = cache(runpy.run_path)
    while sys.stdin.buffer.peek(1):
        (path, name, options), arrays = _receive_message(sys.stdin.buffer)
        try:
            _send_message(replies, None, load_module(path)[name](arrays, **options))
        except Exception as error:
            _send_message(replies, f"{type(error).__name__}: {error}", {})


if __name__ == "__main__":
    _serve_requests()
