"""CMSIS-NN's integer functions, with the multipliers and shifts that TFLite Micro passes to them.

The targets have no CPU: where the plain C, DSP and MVE code disagree, they raise NotModelled.
"""

from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.tflite_micro import TFLITE_MICRO

VERSION = "8.1.0"

CMSIS_NN = Runtime(f"cmsis-nn@{VERSION}", "CMSIS-NN's default build", TFLITE_MICRO, verified=())
SINGLE_ROUNDING = Runtime(
    f"cmsis-nn-single-rounding@{VERSION}", "CMSIS-NN with CMSIS_NN_USE_SINGLE_ROUNDING", CMSIS_NN
)
