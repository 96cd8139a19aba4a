"""QLinearConcat, which requantises through a table of the specification's results."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.validation import Check
from acl_explore.runtimes.layout_common import check_same_dtype
from acl_explore.runtimes.onnx_reference.layout import build_concatenation_recipe
from acl_explore.runtimes.onnxruntime import COMMON
from acl_explore.runtimes.onnxruntime.rules import check_qlinear_types


@COMMON.rules("concatenate")
def check_concatenation(case: Case) -> Iterator[Check]:
    if not case.dtypes[0].is_quantized:
        yield check_same_dtype(case)
    yield from check_qlinear_types(case)


@COMMON.models("concatenate")
def build_qlinear_concatenation_recipe(case: Case) -> Recipe:
    return build_concatenation_recipe(case, "QLinearConcat")
