"""Target names, NAME[@VERSION][:CPU], and the defaults for the omitted parts."""

import platform
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple, Self

import llvmlite.binding as llvm

from acl_explore.core import parsing
from acl_explore.core.errors import NotModelled
from acl_explore.core.text_formatting import format_alternatives

_DEFAULT_ARM_CPU = "cortex-a76"


class Target(NamedTuple):
    """A library, its version and a CPU. An omitted part is ""."""

    library: str
    version: str = ""
    cpu: str = ""

    @classmethod
    def parse(cls, name: str) -> Self:
        prefix, _, cpu = name.partition(":")
        library, _, version = prefix.partition("@")
        return cls(library.strip(), version.strip(), cpu.strip())

    def __str__(self) -> str:
        version, cpu = self.version and f"@{self.version}", self.cpu and f":{self.cpu}"
        return self.library + version + cpu


@cache
def detect_x86_cpu() -> str:
    """Return "haswell" on an x86 machine without VNNI, and "cascadelake" on any other machine."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return "cascadelake"
    features = llvm.get_host_cpu_features()
    return "cascadelake" if features.get("avx512vnni") or features.get("avxvnni") else "haswell"


def resolve_target(
    requested: Target, targets: Collection[Target], aliases: Mapping[Target, Target]
) -> Target:
    """Return the element of `targets` that `requested` names.

    The version defaults to the newest. The CPU defaults to cortex-a76 or, for x86, this machine's.
    `aliases` maps a target with another CPU name to the modelled target with the same results.
    An unknown part raises ValueError, and an unverified combination of known parts NotModelled.
    """
    libraries = _collect_distinct(target.library for target in targets)
    library = parsing.parse_choice("the runtime", requested.library, libraries)
    candidates = [target for target in [*targets, *aliases] if target.library == library]
    versions = sorted(_collect_distinct(t.version for t in candidates), key=_parse_version)
    cpus = _collect_distinct(target.cpu for target in candidates)
    for part, value, known in (
        ("version", requested.version, versions),
        ("CPU", requested.cpu, cpus),
    ):
        if value and not known:
            raise ValueError(f"{library} takes no {part}; got {value!r}")

    version = versions[-1] if versions else ""
    if requested.version:
        prefix = requested.version.removeprefix("v").removesuffix(".0")
        matching = [name for name in versions if f"{name}.".startswith(f"{prefix}.")]
        name = matching[-1] if matching else requested.version
        version = parsing.parse_choice(f"the version of {library}", name, versions)

    is_x86 = "cascadelake" in cpus
    cpu = _DEFAULT_ARM_CPU if _DEFAULT_ARM_CPU in cpus else next(iter(cpus), "")
    if requested.cpu:
        cpu = parsing.parse_choice(
            f"the CPU of {library}", requested.cpu, cpus + ["native"] * is_x86
        )
    if is_x86 and (cpu == "native" or not requested.cpu):
        cpu = detect_x86_cpu()

    target = Target(library, version, cpu)
    if target not in candidates:
        verified = format_alternatives(other for other in targets if other.library == library)
        raise NotModelled(f"{target} has not been verified; use {verified}")
    return aliases.get(target, target)


def _collect_distinct(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name]


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)]
