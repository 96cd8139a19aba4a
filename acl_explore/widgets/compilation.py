"""Status messages while Numba compiles a kernel."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from IPython import get_ipython
from IPython.display import display
from numba.core import event

COMPILING_MESSAGE = "Compiling a kernel…"

_is_reporting = ContextVar("is_reporting", default=False)


class _CompilationListener(event.Listener):
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback = callback

    def on_start(self, _: event.Event) -> None:
        self.callback()

    def on_end(self, _: event.Event) -> None:
        pass


def observe_compilation(callback: Callable[[], object]) -> AbstractContextManager[object]:
    """Return a context in which the start of each compilation calls `callback`."""
    return event.install_listener("numba:compile", _CompilationListener(callback))


@contextmanager
def report_compilation_in_cell() -> Iterator[None]:
    """Show COMPILING_MESSAGE as cell output until exit. For use before a widget exists."""
    display_handles: list[Any] = []
    is_enabled = not _is_reporting.get() and hasattr(get_ipython(), "kernel")

    def display_message() -> None:
        if is_enabled and not display_handles:
            bundle = {"text/plain": COMPILING_MESSAGE}
            display_handles.append(display(bundle, raw=True, display_id=True))

    token = _is_reporting.set(True)
    try:
        with observe_compilation(display_message):
            yield
    finally:
        _is_reporting.reset(token)
        for handle in display_handles:
            handle.update({"text/plain": ""}, raw=True)
