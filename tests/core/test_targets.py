"""Target names, inheritance between runtimes, and features."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core import targets
from acl_explore.core.runtime import find_runtime
from acl_explore.core.targets import Target, resolve_target

NAMES = [
    *("arm@24.11:cortex-a76", "arm@53.2:cortex-a76", "arm@53.2:sme2", "arm@9.1:cortex-a76"),
    *("x86@1.32:haswell", "x86@1.32:cascadelake", "portable@2.5.1"),
]
ALIASES = {Target.parse("arm@53.2:cortex-a72"): Target.parse("arm@53.2:cortex-a76")}
CASE = ax.quantize([0.7, 2.5], ax.QASYMM8(1))


def resolve_name(name):
    return str(resolve_target(Target.parse(name), [*map(Target.parse, NAMES)], ALIASES))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("arm", "arm@53.2:cortex-a76"),
        ("ARM:SME2", "arm@53.2:sme2"),
        ("arm@24.11", "arm@24.11:cortex-a76"),
        ("arm@v53.2.0:cortex-a72", "arm@53.2:cortex-a76"),
        ("portable@2.5", "portable@2.5.1"),
        ("x86:haswell", "x86@1.32:haswell"),
    ],
)
def test_resolve_target_applies_defaults(name, expected):
    assert resolve_name(name) == expected


@pytest.mark.parametrize("cpu", ["haswell", "cascadelake"])
def test_x86_defaults_to_host_cpu(monkeypatch, cpu):
    monkeypatch.setattr(targets, "detect_x86_cpu", lambda: cpu)
    assert resolve_name("x86") == resolve_name("x86:native") == f"x86@1.32:{cpu}"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("arm@52.0", "9.1, 24.11 or 53.2"),
        ("arm@24.1", "9.1, 24.11 or 53.2"),
        ("arm:native", "cortex-a76, sme2 or cortex-a72"),
        ("portable:haswell", "takes no CPU"),
        ("armv8", "arm, x86 or portable"),
    ],
)
def test_unknown_part_lists_valid_names(name, message):
    with pytest.raises(ValueError, match=message):
        resolve_name(name)


def test_unverified_combination_is_not_modelled():
    with pytest.raises(ax.NotModelled, match="has not been verified"):
        resolve_name("arm@24.11:sme2")


def test_every_target_is_found_by_its_full_name():
    for name, runtime in ax.all_targets().items():
        assert find_runtime(name.upper()) is runtime


@pytest.mark.parametrize("name", ["acl-neon", find_runtime("acl-neon").name])
def test_built_in_runtime_cannot_be_replaced(name):
    with pytest.raises(ValueError, match="is built in"):
        ax.Runtime(name)


def test_unverified_operator_is_not_inherited():
    runtime = ax.Runtime("new-cpu", base="acl-neon", listed=False, verified=["add"])
    assert runtime.ops == ["add"]
    with pytest.raises(ax.NotModelled):
        CASE.run(runtime)
    assert "not modelled" in CASE.validate(runtime).title()


def test_model_gets_only_declared_features():
    runtime = ax.Runtime("plain", listed=False)
    steps = ax.steps.Read("x"), ax.steps.Round("FLOOR"), ax.steps.Narrow(np.int8)
    runtime.models("quantize")(lambda case: ax.Recipe(steps, case.shape))
    case = CASE.replace(out=ax.QSYMM4(1))
    with pytest.raises(ax.NotModelled, match="with QSYMM4"):
        case.run(runtime)
    runtime.models("quantize", features=[ax.QSYMM4])(lambda case: ax.Recipe(steps, case.shape))
    assert case.run(runtime).codes.tolist() == [0, 2]


def test_derived_delegate_keeps_fallback_and_policies():
    derived = ax.Runtime("derived", base=ax.what_if("xnnpack-x86", rounding="FLOOR"), listed=False)
    assert derived.is_delegate and not derived.fallback.is_delegate
    expected = CASE.run(ax.what_if("litert-x86", rounding="FLOOR"))
    assert CASE.run(derived.fallback) == expected
    assert CASE.recipe(derived.fallback).kernel == expected.recipe.kernel
