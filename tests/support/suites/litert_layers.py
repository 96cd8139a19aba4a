"""LiteRT and XNNPACK on transposed convolution, matmul, reductions, resizing, SVDF and LSTM."""

from tests.support.fuzzing import Suite
from tests.support.litert_layer_cases import GENERATORS
from tests.support.oracle.litert import TARGETS, is_available, open_oracle

SUITE = Suite(GENERATORS, TARGETS, open_oracle, is_available)
