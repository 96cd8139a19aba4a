"""Cases with the output of a faulty device, for students to diagnose. This file has the answers."""

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.runtime import what_if
from acl_explore.core.samples import sample
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.convolutions import conv2d
from acl_explore.operators.elementwise import add, multiply


def mystery(number: int) -> Case:
    """Create one of the course's faulty cases.

    Parameters
    ----------
    number : int
        1, 2 or 3.

    Returns
    -------
    Case
        A case with the faulty device's output in `observed["board"]`.
    """
    create_case = _CASE_FACTORIES[
        parsing.parse_integer("number", number, 1, len(_CASE_FACTORIES)) - 1
    ]
    case, faulty_output = create_case()
    return case.replace(observed={"board": faulty_output.data})


def _load_photos() -> tuple[Tensor, Tensor]:
    return sample("camera", (64, 64), QASYMM8), sample("coffee", (64, 64), QASYMM8)


def _create_wrapping_case() -> tuple[Case, Tensor]:
    case = add(*_load_photos(), out=QASYMM8(0.005, 0))
    return case, case.run(what_if("acl-neon", overflow="WRAP"))


def _create_transposed_weights_case() -> tuple[Case, Tensor]:
    x = sample("cat", (1, 24, 24, 3), QASYMM8)
    weights = sample("normal", (4, 3, 3, 3), QASYMM8)
    case = conv2d(x, weights, padding=1)
    swapped = Tensor(weights.data.transpose(0, 2, 1, 3), weights.type)
    return case, case.replace(weights=swapped).run()


def _create_offset_and_rounding_case() -> tuple[Case, Tensor]:
    a, b = sample("uniform", (32, 32), QASYMM8), sample("normal", (32, 32), QASYMM8, seed=1)
    case = multiply(a, b)
    shifted = Tensor(b.data, QASYMM8(b.scale, b.offset + 3))
    return case, case.replace(b=shifted).run(what_if("acl-neon", rounding="FLOOR"))


_CASE_FACTORIES = (
    _create_wrapping_case,
    _create_transposed_weights_case,
    _create_offset_and_rounding_case,
)
