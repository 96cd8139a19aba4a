"""Exported headers compile, and their parameters reproduce their expected outputs."""

import subprocess

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.cli import main
from acl_explore.core.operator_schema import get_operators

REQUANTIZE = """
#include <stdio.h>
#include "layer.h"

int main(void) {
    int depth = layer_weights_shape[1], channels = layer_weights_shape[0];
    for (int i = 0; i < LAYER_OUTPUT_SIZE; i++) {
        int row = i / channels, o = i % channels, bits = 31 - layer_shift[o];
        int64_t sum = layer_bias[o];
        for (int k = 0; k < depth; k++)
            sum += (layer_x[row * depth + k] - layer_x_offset) * layer_weights[o * depth + k];
        sum = (sum * layer_multiplier[o] + ((int64_t)1 << (bits - 1))) >> bits;
        sum += layer_output_offset;
        if (sum < layer_activation_min) sum = layer_activation_min;
        if (sum > layer_activation_max) sum = layer_activation_max;
        printf("out[%d] = %d (expected %d)\\n", i, (int)sum, layer_expected[i]);
    }
    return 0;
}
"""


def compile_and_run(directory, source):
    (directory / "main.c").write_text(source)
    flags = "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], cwd=directory, check=True)
    return subprocess.check_output([directory / "main"], text=True)


def test_headers_of_every_operator_compile_together(tmp_path):
    cases = [ax.testing.generate_cases(op, count=1)[0] for op in get_operators()]
    cases.append(ax.quantize([np.nan, np.inf, -0.0, 1e-45], ax.QASYMM8(1)))
    cases.append(ax.reshape(np.int32([-(2**31)]), ()))
    cases.append(ax.fully_connected(np.ones(3, np.float16), np.ones((2, 3), np.float16)))
    for index, case in enumerate(cases):
        case.export_c_header(tmp_path / f"{index} case.h")
    includes = "".join(f'#include "{index} case.h"\n' for index in [*range(len(cases)), 0])
    body = 'int main(void) { printf("%d", CASE_0_CASE_OUTPUT_SIZE); return 0; }\n'
    assert compile_and_run(tmp_path, f"#include <stdio.h>\n{includes}{body}") == str(
        cases[0].run().data.size
    )


@pytest.mark.parametrize("activation", [None, "RELU6"])
def test_board_log_from_exported_parameters_matches(tmp_path, activation):
    x = ax.sample("normal", (5, 40), ax.QASYMM8_SIGNED)
    weights = ax.encode(8 * ax.sample("normal", (7, 40), seed=1).data, ax.QSYMM8_PER_CHANNEL)
    bias = ax.encode_bias(np.arange(7), x, weights)
    case = ax.fully_connected(x, weights, bias, ax.QASYMM8_SIGNED(0.1, -9), activation=activation)
    case.save(path := str(tmp_path / "layer.npz"))
    assert main(["export", path, "-r", "litert-reference"]) == 0
    log = compile_and_run(tmp_path, REQUANTIZE)
    assert ax.diagnose(case, log, "litert-reference").verdict == "match"


@pytest.mark.parametrize("runtime", ["litert-reference", "xnnpack-arm64", "onnx-reference"])
def test_activation_range_is_in_output_codes(tmp_path, runtime):
    x = ax.Tensor([1], ax.QASYMM8(0.1))
    ax.add(x, x, ax.QASYMM8(0.1, 100), activation="RELU6").export_c_header(
        tmp_path / "a.h", runtime
    )
    text = (tmp_path / "a.h").read_text()
    assert "a_activation_min = 100;" in text and "a_activation_max = 160;" in text


def test_export_replaces_only_generated_header(tmp_path):
    case, path = ax.add([1], [2]), tmp_path / "kernel.h"
    case.export_c_header(path)
    case.export_c_header(path)
    path.write_text("int mine;")
    with pytest.raises(FileExistsError):
        case.export_c_header(path)
    assert path.read_text() == "int mine;"
