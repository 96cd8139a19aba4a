"""Builds the example case that each operator's schema declares."""

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import find_operator
from acl_explore.core.samples import sample


def build_example(op: str) -> tuple[Case, dict[str, str]]:
    """Return the example case of `op`, and the name of each input's sample."""
    inputs, build = find_operator(op).example
    tensors = {name: sample(*spec, seed=i) for i, (name, spec) in enumerate(inputs.items())}
    return build(**tensors), {name: spec[0] for name, spec in inputs.items()}
