"""Arm Compute Library's CPU kernels, as GCC builds them for arm64, on one thread."""

from acl_explore.runtimes.acl.platforms import NEON_PLATFORMS, RuntimeFamily

NEON = RuntimeFamily(
    "acl-neon", "Arm Compute Library {version}'s CPU kernels on {cpu}, one thread", NEON_PLATFORMS
)
