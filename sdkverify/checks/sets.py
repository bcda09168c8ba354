"""The checks that some commands run in place of all. Importing a module registers its checks."""

from sdkverify.checks import (
    archs,
    bundles,
    cmake,
    data,
    dropping,
    examined,
    files,
    imports,
    kpack,
    linking,
    linux,
    losses,
    plans,
    processes,
    release,
    rules,
    runs,
    runtime,
    served,
    shipping,
    tensile,
    tree,
)

__all__ = ["losses", "release"]  # in no set, and imported only to be registered

# fmt: off
OF_READING = (files.unreadable_file, tree.unsafe_member, examined.nothing_examined)
OF_BUNDLES = (
    *OF_READING, bundles.bundle_compression, bundles.bundle_count, bundles.bundle_entry,
    kpack.kpack_missing, served.arch_missing, archs.arch_mismatch, archs.arch_unknown,
)
OF_DLLS = (
    *OF_READING, imports.dll_missing, imports.dll_unreachable, imports.dll_symbol,
    imports.dll_machine,
    imports.dll_debug_crt, imports.dll_too_large,
    imports.dll_unsigned, processes.dll_shadowed, processes.runtime_mixed,
    processes.vc_runtime, runtime.dll_suffix, linking.required_export, tree.overlay_conflict,
    linux.platform_floor, linux.runpath, linux.exec_stack,
)
# What the rules ask of a whole SDK, and so not of the part that the others are unpacked over.
OF_THE_WHOLE = (
    files.required_file, files.file_content, linking.required_export, cmake.cmake_target,
    rules.rule_unused, rules.stray_file, examined.nothing_examined,
)
# What a host archive leaves to the device archives, which are judged over it.
OF_DEVICE_DATA = (
    served.arch_missing, tensile.tensile_data, tensile.tensile_index, kpack.kpack_missing,
    data.library_data,
)
# What can be said of a part whose other parts are absent.
OF_THE_ARCHIVE = (files.unreadable_file, files.checksum_mismatch, tree.unsafe_member)
# What is wrong with a Linux companion as a package, and does nothing to a tree that uses it.
OF_PACKAGING = (tree.unsafe_member, linux.exec_bit, linux.runpath)
# What keeps a tree from being copied, even if its source had it.
NEVER_COPIED = (tree.unsafe_member, shipping.secret_file)

# What --no-verify does not skip.
NEVER_SKIPPED = (
    tree.unsafe_member, plans.tensile_rewritten, plans.shrink_skipped, plans.split_identical,
    runs.run_failed, dropping.need_dropped, shipping.secret_file, shipping.version_control,
)
# fmt: on
