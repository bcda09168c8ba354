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
    plans,
    processes,
    rules,
    runs,
    runtime,
    served,
    tensile,
    tree,
)

# fmt: off
OF_READING = (files.unreadable_file, tree.unsafe_member, examined.nothing_examined)
OF_BUNDLES = (
    *OF_READING, bundles.bundle_compression, bundles.bundle_count, bundles.bundle_entry,
    kpack.kpack_missing, served.arch_missing, archs.arch_mismatch, archs.arch_unknown,
)
OF_DLLS = (
    *OF_READING, imports.dll_missing, imports.dll_unreachable, imports.dll_symbol,
    imports.dll_machine,
    imports.dll_debug_crt, imports.dll_unsigned, processes.dll_shadowed, processes.runtime_mixed,
    processes.vc_runtime, runtime.dll_suffix, linking.required_export, tree.overlay_conflict,
)
# What still ships, but would not work.
OF_BREAKAGE = (
    files.unreadable_file, imports.dll_unreachable, imports.dll_symbol, imports.dll_machine,
    processes.runtime_mixed, runtime.bundle_runtime, bundles.bundle_entry, archs.arch_mismatch,
    tensile.tensile_index, tensile.tensile_data, kpack.kpack_missing, data.library_data,
    data.toolchain_incomplete, examined.nothing_examined,
)
# What the rules ask of a whole SDK, and so not of its runtime archive.
OF_THE_WHOLE = (
    files.required_file, files.file_content, linking.required_export, cmake.cmake_target,
    rules.rule_unused, rules.stray_file, examined.nothing_examined,
)
# What a plan is told of itself, and not of the tree.
OF_THE_PLAN = (rules.rule_unused, plans.tensile_rewritten, plans.shrink_skipped)
NEVER_SKIPPED = (tree.unsafe_member, plans.tensile_rewritten, plans.shrink_skipped, runs.run_failed)
# fmt: on
