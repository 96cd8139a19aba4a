"""Formats notes that apply to several layers."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator


def format_layer_indices(indices: Iterable[int]) -> str:
    """Return "Layer 3" or "Layers 3–5, 9"."""
    ordered, ranges = sorted(set(indices)), []
    for _, pairs in itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        first, *rest = (index for _, index in pairs)
        ranges.append(f"{first}–{rest[-1]}" if rest else str(first))
    return f"Layer{'s' * (len(ordered) > 1)} {', '.join(ranges)}"


def group_notes(notes: Iterable[tuple[int, str]]) -> Iterator[str]:
    """Yield each distinct text once, with the indices of the layers that have it."""
    indices_by_text = defaultdict(list)
    for layer_index, text in notes:
        indices_by_text[text].append(layer_index)
    for text, indices in indices_by_text.items():
        yield f"{format_layer_indices(indices)}: {text.removesuffix('.')}."
