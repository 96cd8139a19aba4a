"""LiteRT's own kernels and XNNPACK, on single operators in every quantisation scheme."""

from tests.support.fuzzing import Suite
from tests.support.litert_cases import GENERATORS
from tests.support.oracle.litert import TARGETS, is_available, open_oracle

SUITE = Suite(GENERATORS, TARGETS, open_oracle, is_available)
