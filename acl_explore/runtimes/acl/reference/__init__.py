"""The reference in Arm Compute Library's tests/validation/reference, on arm64."""

from acl_explore.runtimes.acl.platforms import REFERENCE_PLATFORMS, RuntimeFamily

REFERENCE = RuntimeFamily(
    "acl-reference",
    "the reference in Arm Compute Library {version}'s test suite",
    REFERENCE_PLATFORMS,
)
