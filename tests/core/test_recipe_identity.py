import numpy as np

import acl_explore as ax
from acl_explore.core.recipes.description import describe_rounding
from acl_explore.core.recipes.identity import compute_recipe_key


def create_convolution():
    rng = np.random.default_rng(0)
    x = ax.encode(rng.normal(size=(1, 9, 9, 8)), ax.QASYMM8_SIGNED)
    return ax.conv2d(x, ax.encode(rng.normal(size=(16, 3, 3, 8)), ax.QSYMM8_PER_CHANNEL))


def test_equal_keys_imply_equal_outputs():
    case, outputs_by_key = create_convolution(), {}
    recipes = [case.recipe(name) for name in ("litert-reference", "xnnpack-x86", "xnnpack-arm64")]
    recipes += [recipe.what_if("FLOOR") for recipe in recipes]
    for recipe in recipes:
        output = recipe.run(case.arrays)
        assert np.array_equal(outputs_by_key.setdefault(compute_recipe_key(recipe), output), output)
    assert len(outputs_by_key) == 4


def test_key_depends_on_parameters():
    case = create_convolution()
    other = case.replace(out=ax.QASYMM8_SIGNED(case.output.scale, case.output.offset + 1))
    assert compute_recipe_key(case.recipe()) != compute_recipe_key(other.recipe())


def test_describe_rounding():
    case = create_convolution()
    single, double = (
        describe_rounding(case.recipe(name), case.arrays)
        for name in ("xnnpack-x86", "litert-reference")
    )
    assert single == "rounded once in float32, ties to even"
    assert double == "rounded twice in fixed point, ties up, then ties away from zero"
