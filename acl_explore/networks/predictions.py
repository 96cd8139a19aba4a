"""The highest-scoring classes in a classifier's output."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.io.files import PathLike
from acl_explore.core.text_formatting import Lines, Report
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.networks.labels import read_labels


class Prediction(NamedTuple):
    id: int
    value: int | float  # as the output holds it: a code, or a float
    real: float
    label: str


class Predictions(Report, list[Prediction]):
    """The `n` largest values, in descending order: ties by ascending id, and NaN last.

    `print` gives the text of ACL's graph examples.
    """

    header = ("id", "value", "real", "label")

    def __init__(
        self,
        output: Tensor | ArrayLike,
        n: int = 5,
        labels: Sequence[str] | PathLike | None = None,
    ) -> None:
        tensor = as_tensor(output)
        values, real = tensor.data.ravel(), tensor.real.ravel()
        if not is_scores(tensor.shape):
            raise ValueError(f"an output of shape {tensor.shape} is not one score for each class")
        names = validate_labels(labels, values.size)
        top_ids = np.argsort(-real, kind="stable")[: parsing.parse_integer("n", n, 1)]
        rows = (
            Prediction(
                i, values[i].item(), float(real[i]), str(names[i]) if names else f"class {i}"
            )
            for i in top_ids.tolist()
        )
        list.__init__(self, rows)

    def __str__(self) -> str:
        lines = (f"{_format_value(p.value)} - [id = {p.id}], {p.label}" for p in self)
        return str(Lines([f"---------- Top {len(self)} predictions ----------", "", *lines]))

    __repr__ = __str__

    def title(self) -> str:
        return f"Top {len(self)} predictions"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        return ((p.id, _format_value(p.value), f"{p.real:.4f}", p.label) for p in self)


def is_scores(shape: Shape) -> bool:
    """Return whether at most one axis is longer than 1."""
    return sum(n > 1 for n in shape) <= 1


def validate_labels(labels: Sequence[str] | PathLike | None, class_count: int) -> list[str] | None:
    """Return one label per class from a list or a file. Raises ValueError for another count."""
    if labels is None:
        return None
    names = read_labels(labels) if isinstance(labels, str | os.PathLike) else list(labels)
    if len(names) == class_count:
        return names
    hints = {
        (1000, 1001): ". The model's class 0 is the background: add a first label, 'background'",
        (1001, 1000): ". The model has no background class: remove the first label",
    }
    hint = hints.get((len(names), class_count), "")
    raise ValueError(
        f"there are {len(names)} labels, but the output has {class_count} classes{hint}"
    )


def _format_value(value: int | float) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)
