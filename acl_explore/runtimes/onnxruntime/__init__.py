"""ONNX Runtime 1.32's CPU provider, whose kernels are in its MLAS library.

COMMON overrides the specification where the library has a kernel of its own. Each architecture and
CPU overrides only the operators in which it differs.
"""

from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.onnx_reference import SPECIFICATION

_LIBRARY = "ONNX Runtime 1.32, CPU"

COMMON = Runtime("onnxruntime", base=SPECIFICATION, listed=False)
X86 = Runtime("onnxruntime-x86", base=COMMON, listed=False)
ARM64 = Runtime("onnxruntime-arm64", base=COMMON, listed=False)

HASWELL = Runtime(
    "onnxruntime-x86@1.32:haswell",
    f"{_LIBRARY}, x86-64 with AVX2",
    X86,
    cpu_aliases=("broadwell", "skylake", "znver1", "znver2", "znver3"),
)
CASCADELAKE = Runtime(
    "onnxruntime-x86@1.32:cascadelake",
    f"{_LIBRARY}, x86-64 with AVX-512 VNNI",
    X86,
    cpu_aliases=("znver5",),
)
CORTEX_A53 = Runtime(
    "onnxruntime-arm64@1.32:cortex-a53",
    f"{_LIBRARY}, arm64 without dot products",
    ARM64,
    cpu_aliases=("cortex-a35", "cortex-a57", "cortex-a72"),
)
CORTEX_A76 = Runtime(
    "onnxruntime-arm64@1.32:cortex-a76",
    f"{_LIBRARY}, arm64 with dot products",
    ARM64,
    cpu_aliases=("cortex-a55", "neoverse-n1"),
)
NEOVERSE_N2 = Runtime(
    "onnxruntime-arm64@1.32:neoverse-n2",
    f"{_LIBRARY}, arm64 with I8MM and SVE2",
    ARM64,
    cpu_aliases=("cortex-a710",),
)
TARGETS = (HASWELL, CASCADELAKE, CORTEX_A53, CORTEX_A76, NEOVERSE_N2)
