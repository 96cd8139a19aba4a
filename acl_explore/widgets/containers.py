"""Layout containers, and the traversal and closing of widget trees."""

from collections.abc import Callable, Iterator, Sequence

import ipywidgets


def create_row(*controls: ipywidgets.Widget) -> ipywidgets.Box:
    """Return a horizontal box that wraps, with each label as wide as its text."""
    return ipywidgets.Box(controls, _dom_classes=["ax-row"])


def create_button(
    label: str, callback: Callable[[], object], tooltip: str = ""
) -> ipywidgets.Button:
    button = ipywidgets.Button(description=label, tooltip=tooltip or None)
    button.on_click(lambda _: callback())
    return button


def create_tabs(names: Sequence[str]) -> ipywidgets.ToggleButtons:
    return ipywidgets.ToggleButtons(options=names, _dom_classes=["ax-tabs"])


def iterate_descendants(*widgets: ipywidgets.Widget) -> Iterator[ipywidgets.Widget]:
    """Yield `widgets` and their descendants. A nested Live widget manages its own children."""
    for widget in widgets:
        yield widget
        if "ax-live" not in getattr(widget, "_dom_classes", ()):
            yield from iterate_descendants(*getattr(widget, "children", ()))


def close_widgets(*widgets: ipywidgets.Widget) -> None:
    """Close `widgets` with their descendants, layouts and styles."""
    for widget in list(iterate_descendants(*widgets)):
        for part in (widget, getattr(widget, "layout", None), getattr(widget, "style", None)):
            if isinstance(part, ipywidgets.Widget):
                part.close()
