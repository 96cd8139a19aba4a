"""The base class of the Sources of recurrent layers."""

import numpy as np

from acl_explore.core.recipes.step import Inputs, Source


class StatefulSource(Source):
    """A Source whose kernel also updates some of its inputs, for its next invocation."""

    def compute_state(self, inputs: Inputs) -> dict[str, np.ndarray]:
        """Return the new codes of those inputs, by name."""
        raise NotImplementedError
