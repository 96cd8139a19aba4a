"""quantize, dequantize, multiply, add and subtract on ACL."""

import numpy as np
import pytest

import acl_explore as ax


def create_tensor(*values, scale=0.5, offset=0):
    return ax.Tensor(values, ax.QASYMM8(scale, offset))


def test_validate_lists_every_reason_with_values_and_a_fix():
    a = ax.Tensor(np.ones((2, 5)), ax.QSYMM16(0.1))
    case = ax.multiply(
        a, ax.Tensor([3], a.type), scale=0.3, rounding="to_nearest_up", overflow="WRAP"
    )
    wrap, scale, rounding, broadcast = case.validate()
    assert "overflow=SATURATE" in wrap
    assert "scale is 0.3" in scale and "scale=1/4" in scale
    assert "TO_NEAREST_UP" in rounding
    assert "(2, 5) and (1,)" in broadcast
    with pytest.raises(ax.Rejected) as rejection:
        case.run()
    assert rejection.value.reasons == case.validate()
    assert case.validate("acl-reference") == []
    b = ax.Tensor([3] * 5, a.type)
    assert case.replace(b=b, scale=1 / 4, rounding="TO_ZERO", overflow="SATURATE").validate() == []


def test_broadcast_error_shows_numpy_and_acl_order():
    (reason,) = ax.add(np.ones((2, 3)), np.ones((2, 4))).validate()
    assert "(2, 3) [ACL order 3×2]" in reason and "3 against 4" in reason


def test_vector_body_and_scalar_tail_round_differently():
    case = ax.quantize(np.full(17, 0.35, np.float32), ax.QASYMM8(0.02, 0))
    tie_values = np.arange(255, dtype=np.float32) * 0.02 + 0.01
    results = [case.replace(x=np.full(17, x)).run().data for x in tie_values]
    assert any(result[0] != result[16] for result in results)
    assert (case.trace(15).part, case.trace(16).part) == ("vector body", "scalar tail")


def test_broadcast_bug_is_reproduced_and_reported():
    case = ax.subtract(
        create_tensor(200, scale=1), create_tensor(*[10] * 17, scale=1), ax.QASYMM8(0.01, 0)
    )
    result = case.run()
    assert (result[0], result[16]) == (0, 255)
    assert "broadcast" in result.faults[0]
    assert "Known bug" in repr(case.trace(0))
    assert case.run("acl-reference").faults == []


def test_infinity_overflow_bug_is_reported():
    assert ax.quantize([1.0, 2.0], ax.QASYMM8(1, 5)).run().faults == []
    result = ax.quantize([np.inf] * 16, ax.QASYMM8(1, 5)).run()
    assert result[0] == 0 and "infinity" in result.faults[0]


def test_overflow_bug_uses_the_scale_of_each_channel():
    case = ax.quantize([[1e10, 1.0]], ax.QSYMM8_PER_CHANNEL([1e9, 1], axis=1))
    assert not case.run("acl-reference").faults
    assert case.replace(x=[[1.0, 1e10]]).run("acl-reference").faults


@pytest.mark.parametrize("runtime", ["acl-neon", "acl-reference"])
@pytest.mark.parametrize("size", [1, 5000])
def test_what_if_overrides_rounding_and_overflow(runtime, size):
    case = ax.multiply(
        create_tensor(*[7, 200] * size),
        create_tensor(1, 8) if size == 1 else create_tensor(*[1, 8] * size),
        ax.QASYMM8(1),
    )
    assert case.run(runtime)[:2].tolist() == [2, 255]  # 1.75 and 400
    modified_runtime = ax.what_if(runtime, rounding="TO_ZERO", overflow="WRAP")
    assert case.run(modified_runtime)[:2].tolist() == [1, 400 - 256]
    assert case.trace(1, modified_runtime)[-1].value == 400 - 256


def test_what_if_replaces_neon_rounding_constant():
    case = ax.multiply(np.uint8([200]), np.uint8([1]), scale=1 / 255, rounding="TO_NEAREST_UP")
    assert (case.run()[0], case.run(ax.what_if(rounding="TO_ZERO"))[0]) == (1, 0)


def test_swap_replaces_named_step():
    case = ax.multiply(create_tensor(200), create_tensor(8), ax.QASYMM8(1))
    recipe = case.recipe().swap("saturate", ax.steps.Narrow(np.uint8, "wrap"))
    assert recipe.run(case.arrays).tolist() == [400 - 256]
    with pytest.raises(ValueError, match="read a"):
        case.recipe().swap("no such step")


def test_trace_lists_steps_and_exact_value():
    trace = ax.multiply(create_tensor(9, offset=2), create_tensor(1), ax.QASYMM8(1, 10)).trace(
        0, "acl-reference"
    )
    assert [step.value for step in trace][:3] == [9, 7, 3.5]
    assert (trace[-1].value, trace.exact) == (12, 1.75)
    assert "code 11.7500" in repr(trace) and "<table" in trace._repr_html_()


@pytest.mark.parametrize("index", [(2, 0), (0,), 6, (0, 0.5), "a"])
def test_trace_rejects_invalid_index(index):
    with pytest.raises(ValueError, match="index"):
        ax.add(np.ones((2, 3)), np.ones(3)).trace(index)


def test_scalar_inputs_run_and_trace():
    case = ax.add(1.5, 2)
    assert case.validate()
    assert case.replace(b=2.0).run().data == case.replace(b=2.0).trace(())[-1].value == 3.5
