"""TFLite Micro's portable kernels. They define only what differs from LiteRT's reference."""

from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.litert import REFERENCE

VERSION = "0.dev20261023182759"  # of the Python wheel, which is built from commit 8f6596d

# No operator is inherited implicitly: `common.register_model` names each verified one.
TFLITE_MICRO = Runtime(
    f"tflite-micro@{VERSION}", "TFLite Micro's portable kernels", REFERENCE, verified=()
)
