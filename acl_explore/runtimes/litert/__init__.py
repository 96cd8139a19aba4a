"""LiteRT 2.5.1's own kernels. Each runtime defines only what differs from its base."""

from acl_explore.core.runtime import Runtime

VERSION = "2.5.1"
# The other CPUs that were checked to give the same results as each modelled one.
CPU_ALIASES: dict[str, tuple[str, ...]] = {
    "haswell": ("broadwell", "skylake", "znver1", "znver2", "znver3"),
    "cascadelake": ("znver5",),
    "cortex-a53": ("cortex-a35", "cortex-a57", "cortex-a72"),
    "cortex-a76": ("cortex-a55", "neoverse-n1", "neoverse-v1"),
    "neoverse-n2": ("cortex-a710",),
}


def _create_target(architecture: str, cpu: str, base: Runtime) -> Runtime:
    description = f"LiteRT's optimised kernels, {architecture}"
    name = f"litert-{architecture}@{VERSION}:{cpu}"
    return Runtime(name, description, base, cpu_aliases=CPU_ALIASES[cpu])


REFERENCE = Runtime(f"litert-reference@{VERSION}", "LiteRT's reference kernels")
OPTIMISED = Runtime("litert-optimised", "What the two builds share", REFERENCE, listed=False)
X86 = _create_target("x86", "haswell", OPTIMISED)
CASCADELAKE = _create_target("x86", "cascadelake", X86)
ARM64 = _create_target("arm64", "cortex-a76", OPTIMISED)
CORTEX_A53 = _create_target("arm64", "cortex-a53", ARM64)
NEOVERSE_N2 = _create_target("arm64", "neoverse-n2", ARM64)
