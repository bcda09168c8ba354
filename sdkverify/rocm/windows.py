"""The DLLs that an SDK may expect of a user's machine. The host is never consulted."""

import re

# On every Windows 10 or later. Drivers also put amdhip64 and amd_comgr in System32, in versions
# of their own; those never count.
_SYSTEM = frozenset(
    """
    activeds advapi32 amsi apphelp authz avicap32 avifil32 avrt bcrypt bcryptprimitives
    bluetoothapis cabinet cfgmgr32 clfsw32 clusapi combase comctl32 comdlg32 coremessaging credui
    crypt32 cryptbase cryptdll cryptnet cryptsp cryptui cscapi d2d1 d3d10 d3d10_1 d3d10core d3d11
    d3d11on12 d3d12 d3d9 d3dcompiler_47 dbgcore dbgeng dbghelp dbgmodel dciman32 dcomp ddraw devobj
    dhcpcsvc dhcpcsvc6 dinput dinput8 directml dnsapi dpapi dsound dsparse dsrole dssenh dwmapi
    dwrite dxcore dxgi dxilconv dxva2 esent evr faultrep fltlib fontsub fwpuclnt gdi32 gdi32full
    gdiplus glu32 hid httpapi icu icuin icuuc iertutil imagehlp imm32 iphlpapi kernel32 kernelbase
    ksuser ktmw32 loadperf logoncli lz32 magnification mapi32 mf mfcore mfplat mfreadwrite mi
    mmdevapi mpr mprapi msacm32 mscms mscoree msctf msdelta msi msimg32 msvcirt msvcp_win msvcrt
    msvfw32 mswsock msxml3 msxml6 ncrypt netapi32 netprofm netutils newdev normaliz nsi ntdll
    ntdsapi ntmarta odbc32 odbccp32 ole32 oleacc oleaut32 oledlg opengl32 pdh powrprof profapi
    propsys psapi qwave rasapi32 rpcrt4 rsaenh rstrtmgr rtutils samcli schannel sechost secur32
    sensapi setupapi sfc sfc_os shcore shell32 shfolder shlwapi slc snmpapi srvcli sspicli tbs tdh
    traffic twinapi.appcore ucrtbase uiautomationcore urlmon user32 userenv usp10 uxtheme version
    virtdisk wbemcomn wcmapi webservices websocket wer wevtapi win32u windows.storage windowscodecs
    winhttp wininet winmm winnsi winscard winsta wintrust winusb wkscli wlanapi wldap32 wldp wmi
    wmiclnt wofutil ws2_32 wscapi wsock32 wtsapi32 xaudio2_8 xaudio2_9 xinput1_4 xinput9_1_0 xmllite
    """.split()  # noqa: SIM905
)
_SYSTEM_PATTERN = re.compile(r"(api|ext)-ms-.*|winspool\.drv|bthprops\.cpl|ntoskrnl\.exe")

# libomp140 is not here: it comes with Visual Studio, not with the redistributable.
_REDISTRIBUTABLE = (
    r"vcruntime140(_1|_threads)?|msvcp140(_1|_2|_atomic_wait|_codecvt_ids)?|mfcm?1[0-4]0u?"
    r"|(concrt|vcomp|vccorlib|vcamp)1[0-4]0|msvc[pr](80|90|100|110|120)"
)
_DRIVER = (
    r"vulkan-1|opencl|nvcuda|nvcuvid|nvml|nvapi(64)?|nvencodeapi(64)?|ze_loader"
    r"|atiadlx[xy]|atidxx(32|64)|amdadlx(32|64)|amdocl(64)?|amdhsail(64)?|amfrt(32|64)"
)
_MACHINE = re.compile(rf"({_REDISTRIBUTABLE}|{_DRIVER})\.dll")
_PYTHON = re.compile(r"python3\d*t?\.dll")
_DEBUG_CRT = re.compile(
    r"(ucrtbased|vcruntime140(_1|_threads)?d|msvc[pr]\d+(_[12])?d(_\w+)?|mfc\d+u?d"
    r"|(concrt|vcomp|vccorlib|vcamp)\d+d|libomp\d+d\.\w+)\.dll"
)


def is_system(name: str) -> bool:
    name = name.lower()
    return name.removesuffix(".dll") in _SYSTEM or bool(_SYSTEM_PATTERN.fullmatch(name))


def comes_with_machine(name: str, importer: str) -> bool:
    """The VC++ redistributable, a GPU driver's DLL, or Python for one of its own extensions."""
    for_python = importer.lower().endswith((".pyd", ".lib")) and _PYTHON.fullmatch(name.lower())
    return bool(for_python or _MACHINE.fullmatch(name.lower()))


def is_debug_crt(name: str) -> bool:
    return bool(_DEBUG_CRT.fullmatch(name.lower()))
