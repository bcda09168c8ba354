"""Checks of the needs that say for themselves what their absence means."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sdkverify.checks.registry import ARCHS, CHAIN, Problem, check
from sdkverify.policy import Rules
from sdkverify.sdk import Sdk
from sdkverify.sdk.need import Need


def _unmet(sdk: Sdk, needs: Iterable[Need]) -> Iterator[Problem]:
    sources = defaultdict(list)
    for need in needs:
        if need.lack:
            sources[need.name, need.lack].append(need.source)
    errors = {name for name, lack in sources if lack.severity == "error"}
    for (name, lack), users in sources.items():
        if lack.severity != "error" and name in errors:
            continue
        absent = f"there is none for {ARCHS}" if lack.archs else "it does not ship"
        yield Problem(
            name or ".",
            f"{CHAIN} {lack.message}, and {absent}",
            severity=lack.severity,
            needed_by=list(filter(sdk.inventory.find, users)),
            archs=lack.archs,
            symptom=lack.symptom,
        )


@check(
    "library-data",
    """A library ships without files that it reads at run time.

    AOTriton's images are an error to lack for a promised arch. hipDNN's engine plugins, and the
    transform and extop files that hipBLASLt's DLL names, are warnings. MIOpen's per-arch DLLs and
    databases, and rocFFT's helper and cache, are optional.

    Users see: the library loads, and fails when that part of it is first used

    Fix: ship the files from the same build, as sdkverify deploy does
    """,
)
def library_data(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    return _unmet(sdk, sdk.graph.missing("data"))


@check(
    "toolchain-incomplete",
    """A device library, clang's own headers, or a header that HIP's headers include is gone.

    Only a tree with some `oclc_*.bc` is judged. Each promised arch needs its ISA file. A header
    that `hip_runtime.h` does not lead to is a warning.

    Users see: their HIP code does not compile

    Fix: ship the whole folder from the same build
    """,
)
def toolchain_incomplete(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    return _unmet(sdk, sdk.graph.missing("toolchain"))
