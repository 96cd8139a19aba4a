"""LiteRT 2.5.1 with its default delegate. LiteRT's own kernels run what XNNPACK does not take."""

from acl_explore.core.runtime import Runtime
from acl_explore.runtimes import litert


def _create_target(fallback: Runtime, cpu: str = "", cpu_aliases: tuple[str, ...] = ()) -> Runtime:
    architecture = fallback.target.library.removeprefix("litert-")
    name = f"xnnpack-{architecture}@{litert.VERSION}:{cpu or fallback.target.cpu}"
    description = f"LiteRT with the XNNPACK delegate, {architecture}"
    return Runtime(name, description, fallback, cpu_aliases=cpu_aliases, fallback=fallback)


HASWELL = _create_target(litert.X86, cpu_aliases=litert.X86.cpu_aliases)
CASCADELAKE = _create_target(litert.CASCADELAKE, cpu_aliases=litert.CASCADELAKE.cpu_aliases)
# XNNPACK's arithmetic depends on the core, and LiteRT's only on the dot-product extension.
CORTEX_A76 = _create_target(litert.ARM64, cpu_aliases=("neoverse-n1", "neoverse-v1"))
NEOVERSE_N2 = _create_target(litert.NEOVERSE_N2, cpu_aliases=litert.NEOVERSE_N2.cpu_aliases)
CORTEX_A72 = _create_target(litert.CORTEX_A53, "cortex-a72", ("cortex-a35", "cortex-a57"))
CORTEX_A53 = _create_target(litert.CORTEX_A53)
CORTEX_A55 = _create_target(litert.ARM64, "cortex-a55")

X86_TARGETS = HASWELL, CASCADELAKE
RNDNU16_TARGETS = CORTEX_A53, CORTEX_A55
ARM64_TARGETS = CORTEX_A76, NEOVERSE_N2, CORTEX_A72, *RNDNU16_TARGETS
TARGETS = X86_TARGETS + ARM64_TARGETS
