"""Compiles Python kernels and LLVM functions, through the disk cache.

Numba has no public API for a custom cache. Every use of the private one is therefore guarded by
`suppress(Exception)`: if it changes, the code is compiled in each process instead.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from acl_kernels.disk_cache import compute_hash, load_entry, save_entry

_numba_config: Any = numba.config
_libraries_by_symbol: dict[str, Any] = {}  # these references keep the machine code alive
_is_cache_enabled = ContextVar("is_cache_enabled", default=True)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate `function` like `numba.njit`, with the disk cache and without the GIL.

    `options` are Numba's, as in `@kernel(inline="always")`. NUMBA_DISABLE_JIT does not apply:
    kernels call LLVM intrinsics and rely on Numba's integer promotion, so they cannot be
    interpreted.
    """
    if function is None:
        return partial(kernel, **options)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    with _enable_jit():
        dispatcher: Any = numba.njit(**options)(function)
    if _numba_config.DISABLE_JIT:  # the flag would also disable Numba's own overloads
        dispatcher.compile = _enable_jit()(dispatcher.compile)
    with suppress(Exception):
        dispatcher._cache.load_overload = partial(_load_overload, function)
        dispatcher._cache.save_overload = partial(_save_overload, function)
    return dispatcher


@contextmanager
def _enable_jit() -> Iterator[None]:
    """Override NUMBA_DISABLE_JIT within the block."""
    with global_compiler_lock:
        previous_value, _numba_config.DISABLE_JIT = _numba_config.DISABLE_JIT, 0
        try:
            yield
        finally:
            _numba_config.DISABLE_JIT = previous_value


def _get_overload_key(function: Callable[..., Any], signature: Any) -> tuple[Any, ...]:
    target = cpu_target.target_context.codegen().magic_tuple()
    return function.__module__, function.__qualname__, signature, target


def _load_overload(function: Callable[..., Any], *arguments: Any, **_: Any) -> Any:
    """Return the cached `CompileResult` for Numba's (signature, context), or None."""
    with suppress(Exception):
        signature, context = arguments
        rtsys.initialize(context)  # links allocations. A full `refresh` would take 0.2 s
        if state := load_entry(function.__name__, _get_overload_key(function, signature)):
            return numba.core.compiler.CompileResult._rebuild(context, *state)
    return None


def _save_overload(function: Callable[..., Any], *arguments: Any, **_: Any) -> None:
    """Cache Numba's (signature, `CompileResult`), unless it holds addresses of this process."""
    with suppress(Exception):
        signature, result = arguments
        if not result.library.has_dynamic_globals:
            save_entry(function.__name__, _get_overload_key(function, signature), result._reduce())


def compile_llvm_function(function: ir.Function) -> int:
    """Compile `function` for Numba's target, and return its address.

    The cache key is a hash of the IR, so an edit to a user-defined step invalidates the entry.
    """
    codegen = cpu_target.target_context.codegen()
    with global_compiler_lock:
        source, is_cached = str(function.module), _is_cache_enabled.get()
        suffix = compute_hash(source.encode()) if is_cached else len(_libraries_by_symbol)
        symbol = f"{function.name}_{suffix}"
        key = symbol, codegen.magic_tuple()
        if is_cached and symbol not in _libraries_by_symbol:
            with suppress(Exception):
                if state := load_entry(function.name, key):
                    _libraries_by_symbol[symbol] = codegen.unserialize_library(state)
        if symbol not in _libraries_by_symbol:
            _libraries_by_symbol[symbol] = library = _build_library(codegen, function, symbol)
            if is_cached:
                with suppress(Exception):
                    save_entry(function.name, key, library.serialize_using_object_code())
        return int(_libraries_by_symbol[symbol].get_pointer_to_function(symbol))


def _build_library(codegen: Any, function: ir.Function, symbol: str) -> Any:
    """Compile `function` into a Numba code library that exports it as `symbol`."""
    with event.trigger_event("numba:compile"):
        module = llvm.parse_assembly(str(function.module))
        module.get_function(function.name).name = module.name = symbol
        module.triple, module.data_layout = codegen.magic_tuple()[0], str(codegen.target_data)
        library = codegen.create_library(symbol)
        with suppress(Exception):
            library.enable_object_caching()
        library.add_llvm_module(module)
        library.finalize()
    return library


@contextmanager
def disable_cache() -> Iterator[None]:
    """Make `compile_llvm_function` bypass its caches, so that a compilation can be timed."""
    token = _is_cache_enabled.set(False)
    try:
        yield
    finally:
        _is_cache_enabled.reset(token)
