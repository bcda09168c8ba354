"""What a tree can do, beyond its matrix of archs. `inspect` shows it and `diff` compares it."""

from collections import Counter, defaultdict

from sdkverify.analysis import Analysis
from sdkverify.rocm.gemm import TYPES, input_type


def gemm_sizes(analysis: Analysis) -> dict[str, dict[str, dict[str, int]]]:
    """The bytes of Tensile shards by library, input type and arch, where their names tell."""
    sizes: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for entry in analysis.graph.tensile.files:
        kind = input_type(entry.shard)
        if kind and entry.arch:
            sizes[entry.library][kind][entry.arch] += entry.file.size
    return {
        library: {kind: dict(sorted(types[kind].items())) for kind in TYPES if kind in types}
        for library, types in sorted(sizes.items())
    }
