"""Differences between ACL's versions and CPUs. The expected values are the real library's."""

import numpy as np
import pytest

import acl_explore as ax

SIGNED_UNIT_TYPE = ax.QASYMM8_SIGNED(1)


def create_minimum_product(row_count):
    """Return a gemmlowp of depth 16 in which every code is −128."""
    a, b = (ax.Tensor(np.full(s, -128), SIGNED_UNIT_TYPE) for s in [(row_count, 16), (16, 1)])
    return ax.gemmlowp(a, b)


@pytest.mark.parametrize(
    ("cpu", "row_count", "expected"),
    [
        ("cortex-a76", 4, 2**18),
        ("cortex-a53", 4, -(2**18)),
        ("cortex-a53", 5, 2**18),
        ("cortex-a35", 29, 2**18),
        ("cortex-a72", 29, -(2**18)),
    ],
)
def test_int8_pairs_overflow_without_dot_product(cpu, row_count, expected):
    result = create_minimum_product(row_count).run(f"acl-neon:{cpu}")
    assert (result.data == expected).all()
    assert bool(result.faults) == (expected < 0)


def test_sve2_average_rounds_its_product():
    case = ax.pool2d(ax.Tensor([[[[1], [2]]]], ax.QASYMM8(1)), size=(1, 2))
    assert case.run("acl-neon:neoverse-v1").data.item() == 1
    assert case.run("acl-neon:neoverse-n2").data.item() == 2


def test_only_sme2_depthwise_rounds_once():
    x, weights = (ax.Tensor(np.pad([[n]], 1)[None, :, :, None], SIGNED_UNIT_TYPE) for n in (5, 1))
    case = ax.depthwise_conv2d(x, weights, out=ax.QASYMM8_SIGNED(4))
    targets = "acl-neon", "acl-neon:sme2", "acl-reference", "acl-reference@24.11"
    assert [case.run(target).data.item() for target in targets] == [2, 1, 1, 2]


def test_fp16_is_rejected_on_armv8_0():
    case = ax.add(np.float16([1]), np.float16([2]))
    assert case.run()[0] == 3
    assert "no FP16 arithmetic" in case.validate("acl-neon:cortex-a53")[0]


def test_unverified_version_and_cpu_is_not_modelled():
    with pytest.raises(ax.NotModelled, match="not been verified"):
        create_minimum_product(1).run("acl-neon@24.11:sme2")


@pytest.mark.parametrize(
    ("library", "version", "expected"),
    [
        (library, *pair)
        for library in ("acl-neon", "acl-reference")
        for pair in [("24.11", 12), ("53.2", 11)]
    ],
)
def test_output_stage_takes_per_channel_multipliers(library, version, expected):
    multipliers, shifts = [1529652177, 2**30, 1583594044], [9, 3, 9]
    case = ax.output_stage([[45643, 1000, 7984]], multipliers, shifts, out=SIGNED_UNIT_TYPE)
    assert case.run(f"{library}@{version}").data.tolist() == [[63, 63, expected]]


def test_mixed_sign_gemmlowp_depends_on_output_type_and_cpu():
    case = ax.gemmlowp(
        ax.Tensor([[200, 1]], ax.QASYMM8(1)), ax.Tensor([[2], [-3]], SIGNED_UNIT_TYPE)
    )
    assert case.run().data.item() == 397 + 256 and "uint8" in case.run().faults[0]
    with pytest.raises(ax.NotModelled, match="unwritten"):
        case.run("acl-neon:neoverse-n2")
    for target in ("acl-neon", "acl-neon:neoverse-n2"):
        assert case.replace(out=ax.F32).run(target).data.item() == 397


def test_weight_format_needs_a_kernel_on_the_cpu():
    case = ax.fully_connected(np.ones((2, 8), "f4"), np.ones((8, 8), "f4"), weight_format="OHWIo8")
    assert (case.run("acl-neon:neoverse-v1").data == 8).all()
    assert "OHWIo4" in case.validate().not_modelled
    bfloat16_case = case.replace(weight_format="OHWIo4i4_bf16", fast_math=True)
    assert "BF16" in bfloat16_case.validate()[0]
    assert not bfloat16_case.validate("acl-neon:neoverse-n2")


def test_unchecked_bias_length_is_not_modelled():
    x, weights = (ax.Tensor(np.ones(shape), ax.QASYMM8(1)) for shape in [(2, 4), (3, 4)])
    case = ax.fully_connected(x, weights, [1, 2], out=x.type)
    assert not case.validate()
    with pytest.raises(ax.NotModelled, match=r"bias has shape \(2,\).*out of bounds"):
        case.run()


def test_thread_dependent_result_states_its_assumption():
    short_case, long_case = (ax.quantize(np.ones(n, "f4"), ax.QASYMM8(0.3)) for n in (15, 16))
    assert "Assumes one thread" in repr(long_case.run())
    assert "Assumes" not in repr(short_case.run())


def test_grouped_convolution_is_rejected():
    case = ax.conv2d(np.ones((1, 2, 2, 4), "f4"), np.ones((2, 1, 1, 2), "f4"), groups=2)
    assert "one group" in case.validate("acl-neon")[0]
