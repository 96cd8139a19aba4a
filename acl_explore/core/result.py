"""What `case.run` returns."""

from functools import cached_property

import numpy as np

from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.types.tensor import Tensor


class Result(Tensor):
    """An output Tensor, with its runtime, its recipe and its error bound."""

    runtime: str
    recipe: Recipe
    inputs: Inputs

    @property
    def exact(self) -> bool:
        """Whether these are the real library's bits. If not, see `bound`."""
        return self.recipe.bound is None

    @cached_property
    def bound(self) -> np.ndarray:
        """The maximum absolute difference of each element from the real library's output."""
        bound = self.recipe.bound(self.inputs) if self.recipe.bound else 0.0
        return np.broadcast_to(bound, self.shape)

    @cached_property
    def faults(self) -> list[str]:
        """Known bugs of the real library that this result reproduces."""
        return self.recipe.find_faults(self.inputs)

    def title(self) -> str:
        return f"{super().title()}, from {self.runtime}"

    def notes(self) -> list[str]:
        notes = [f"Known bug of {self.runtime}: {fault}" for fault in self.faults]
        notes += (f"Assumes {assumption}." for assumption in self.recipe.assumptions)
        if not self.exact:
            max_bound = np.fmax.reduce(self.bound, axis=None)
            notes.append(f"Not bit-exact: the real library may differ by up to {max_bound:.3g}.")
        return notes
