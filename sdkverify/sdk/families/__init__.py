"""One module for each kind of thing that has needs."""

from sdkverify.sdk.families.aotriton import Aotriton
from sdkverify.sdk.families.family import Family
from sdkverify.sdk.families.hipdnn import Hipdnn
from sdkverify.sdk.families.kpack import Kpacks
from sdkverify.sdk.families.miopen import Miopen
from sdkverify.sdk.families.rocfft import Rocfft
from sdkverify.sdk.families.toolchain import Toolchain

# The graph makes DLLs, Tensile and CMake itself, since checks ask them for more than their needs.
FAMILIES: list[type[Family]] = [Aotriton, Hipdnn, Kpacks, Miopen, Rocfft, Toolchain]
