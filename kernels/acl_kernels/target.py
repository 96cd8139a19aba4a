"""Selects the register tile and dot-product instruction for the CPU that Numba compiles for."""

from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np
from numba.core.registry import cpu_target


@dataclass(frozen=True)
class Target:
    """A tile of `rows` x `vectors` registers, each holding `lanes` int32 sums."""

    lanes: int
    rows: int
    vectors: int
    dot: str | None = None  # LLVM's name for the four-byte dot product, if there is one
    input_type: type[np.integer] = np.int16
    x86: bool = True


_DOT_PRODUCT_PROBE = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @probe(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


def _has_sdot(triple: str, cpu: str, features: str) -> bool:
    """Test for SDOT by compiling a probe: an Arm CPU name implies features that are not listed."""
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    return "sdot" in machine.emit_assembly(llvm.parse_assembly(_DOT_PRODUCT_PROBE))


def _parse_features(features: str) -> set[str]:
    return {feature[1:] for feature in features.split(",") if feature.startswith("+")}


def select_target(triple: str, cpu: str, features: str) -> Target:
    """Return the fastest tile that the CPU supports. An unsupported instruction would abort."""
    enabled_features = _parse_features(features)
    if triple.startswith(("aarch64", "arm64")) and _has_sdot(triple, cpu, features):
        return Target(4, 6, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8", np.int8, x86=False)
    if not triple.startswith("x86"):
        return Target(4, 4, 4, x86=False)
    if {"avx512bw", "avx512vnni"} <= enabled_features:
        return Target(16, 6, 4, "llvm.x86.avx512.vpdpbusd.512", np.uint8)
    if "avx512bw" in enabled_features:
        return Target(16, 6, 4)
    if "avxvnni" in enabled_features:
        return Target(8, 6, 2, "llvm.x86.avx512.vpdpbusd.256", np.uint8)
    return Target(8 if "avx2" in enabled_features else 4, 6, 2)


_MACHINE = cpu_target.target_context.codegen().magic_tuple()
TARGET, FEATURES = select_target(*_MACHINE), _parse_features(_MACHINE[2])
