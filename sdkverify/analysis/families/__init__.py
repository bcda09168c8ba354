"""Lists the families. Each knows what one kind of library or tool needs."""

from sdkverify.analysis.families.aotriton import Aotriton
from sdkverify.analysis.families.family import Family
from sdkverify.analysis.families.hipdnn import Hipdnn
from sdkverify.analysis.families.kpack import Kpacks
from sdkverify.analysis.families.migraphx import Migraphx
from sdkverify.analysis.families.miopen import Miopen
from sdkverify.analysis.families.rocfft import Rocfft
from sdkverify.analysis.families.solvers import Solvers
from sdkverify.analysis.families.toolchain import Toolchain

# The graph makes Modules, Tensile, CMakePackages and OwnKernels itself, since checks ask them for
# more than their needs. Where two families know a file's archs, the earlier one counts.
FAMILIES: list[type[Family]] = [
    Aotriton,
    Hipdnn,
    Kpacks,
    Migraphx,
    Miopen,
    Rocfft,
    Solvers,
    Toolchain,
]
