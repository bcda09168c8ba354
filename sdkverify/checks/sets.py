"""The checks that some commands run in place of all. Importing a module registers its checks."""

from sdkverify.checks import (
    archs,
    bundles,
    cmake,
    data,
    examined,
    files,
    imports,
    kpack,
    linking,
    linux,
    losses,
    plans,
    processes,
    rules,
    runs,
    runtime,
    served,
    tensile,
    tree,
)

__all__ = ["data", "losses", "tensile"]  # in no set, and imported only to be registered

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
# What the rules ask of a whole SDK, and so not of its runtime archive.
OF_THE_WHOLE = (
    files.required_file, files.file_content, linking.required_export, cmake.cmake_target,
    rules.rule_unused, rules.stray_file, examined.nothing_examined,
)
# What --no-verify does not skip.
NEVER_SKIPPED = (
    tree.unsafe_member, plans.tensile_rewritten, plans.shrink_skipped, plans.split_identical,
    runs.run_failed,
)
# fmt: on
