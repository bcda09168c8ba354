"""Each rule of Windows' search order, beside a twin to which it does not apply."""

import pytest

from sdkverify.analysis.graph import Graph
from sdkverify.base.globs import Glob, Globs
from sdkverify.model import File, Import, Inventory, Module
from sdkverify.policy.rules import Dlls, Rules

INIT = File("pkg/__init__.py", 0)
ADDING_INIT = File("pkg/__init__.py", 0, adds_dll_folders=True)
PLUGIN = "bin/MIOpenCKGroupedConv_gfx1151.dll"
BACKEND, ENGINES = "hipdnn_backend.dll", "hipdnn_plugins/engines"


def module(path, *imports, machine="x64"):
    """Return a PE file's record. An import is an `Import`, or the name of a DLL."""
    wanted = tuple(Import(each, "import") if isinstance(each, str) else each for each in imports)
    return File(path, 1, module=Module(machine, wanted))


def graph(*files, external=(), **dll_rules):
    """Return the graph of these files. A bare path is a module that imports nothing."""
    records = (module(file) if isinstance(file, str) else file for file in files)
    dlls = Dlls(external=Globs(map(Glob, external)), **dll_rules)
    return Graph(Inventory(()).with_files(records), Rules(dlls=dlls))


def need(graph, importer, name="z.dll"):
    """Return the one need that a module has of a DLL."""
    (only,) = (each for each in graph.of(importer) if each.name == name)
    return only


def found(graph, importer, name="z.dll"):
    """Return the file that meets a module's need, or else the need's kind."""
    wanted = need(graph, importer, name)
    return wanted.targets[0] if wanted.targets else wanted.kind


def roots(graph):
    return [process.root.path for process in graph.processes]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("api-ms-win-crt-heap-l1-1-0.dll", "system"),
        ("ext-ms-win-gdi-l1-1-0.dll", "system"),
        ("KERNEL32.dll", "system"),
        ("ucrtbase.dll", "system"),
        ("dbghelp.dll", "dbghelp.dll"),
        ("api-client.dll", "api-client.dll"),
    ],
)
def test_only_api_sets_and_known_dlls_outrank_the_exes_folder(name, expected):
    assert found(graph(module("a.exe", name), name), "a.exe", name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dbghelp.dll", "system"),
        ("z.dll", "bin/z.dll"),
        ("vcruntime140.dll", "bin/vcruntime140.dll"),
    ],
)
def test_system32_outranks_path(name, expected):
    assert found(graph(module("a.exe", name), f"bin/{name}"), "a.exe", name) == expected


def test_the_exes_folder_outranks_path():
    tree = graph(module("tools/a.exe", "z.dll"), "tools/z.dll", "bin/z.dll")
    assert found(tree, "tools/a.exe") == "tools/z.dll"


@pytest.mark.parametrize(("copy", "on_path"), [("bin/z.dll", True), ("z.dll", False)])
def test_a_need_says_whether_only_path_meets_it(copy, on_path):
    assert need(graph(module("a.exe", "z.dll"), copy), "a.exe").on_path == on_path


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        (("x/one", "two"), "x/one/z.dll"),
        (("two", "x/one"), "two/z.dll"),
        (("X\\One\\",), "x/one/z.dll"),
        (("x",), "missing"),
        ((), "missing"),
    ],
)
def test_path_is_the_rules_folders_in_their_order(search, expected):
    tree = graph(module("a.exe", "z.dll"), "bin/z.dll", "x/one/z.dll", "two/z.dll", search=search)
    assert found(tree, "a.exe") == expected


@pytest.mark.parametrize(
    ("copy", "expected"),
    [("app/z.dll", "app/z.dll"), ("APP/Z.DLL", "APP/Z.DLL"), ("app/sub/z.dll", "missing")],
)
def test_the_exes_folder_is_searched_in_any_letter_case_and_not_below(copy, expected):
    assert found(graph(module("app/a.exe", "z.dll"), copy), "app/a.exe") == expected


def test_an_exe_does_not_search_the_folder_of_an_exe_above_it():
    assert found(graph("a.exe", "z.dll", module("sub/b.exe", "z.dll")), "sub/b.exe") == "missing"


def test_a_dlls_imports_are_searched_from_the_exe_and_not_beside_the_dll():
    tree = graph(module("a.exe", "b.dll"), module("bin/b.dll", "z.dll"), "z.dll", "bin/z.dll")
    assert found(tree, "bin/b.dll") == "z.dll"


@pytest.mark.parametrize(("name", "expected"), [("z", "z.dll"), ("z.ocx", "missing")])
def test_only_a_name_with_no_extension_gets_dll(name, expected):
    (wanted,) = graph(module("a.exe", name), "z.dll", "z.ocx.dll").of("a.exe")
    assert (*wanted.targets, wanted.kind)[0] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("user32.dll", "system"),
        ("msvcp140.dll", "machine"),
        ("vulkan-1.dll", "machine"),
        ("theirs.dll", "external"),
        ("amdhip64_7.dll", "missing"),
        ("python312.dll", "missing"),
    ],
)
def test_who_supplies_what_does_not_ship(name, expected):
    tree = graph(module("a.exe", name), external=["theirs*"])
    assert found(tree, "a.exe", name) == expected


def test_an_external_dll_that_ships_is_loaded():
    tree = graph(module("a.exe", "z.dll"), "z.dll", external=["z.dll"])
    assert found(tree, "a.exe") == "z.dll"


@pytest.mark.parametrize(("external", "elsewhere"), [([], ("lib/z.dll",)), (["z.dll"], ())])
def test_a_copy_out_of_reach_is_named_unless_another_supplies_it(external, elsewhere):
    tree = graph(module("a.exe", "z.dll"), "lib/z.dll", external=external)
    assert need(tree, "a.exe").elsewhere == elsewhere


@pytest.mark.parametrize(("machine", "expected"), [("x86", "bin/z.dll"), ("x64", "z.dll")])
def test_a_dll_of_another_machine_is_passed_over(machine, expected):
    tree = graph(module("a.exe", "z.dll"), module("z.dll", machine=machine), "bin/z.dll")
    assert found(tree, "a.exe") == expected


@pytest.mark.parametrize(
    ("copy", "external", "expected"),
    [
        ("z.dll", [], "z.dll"),
        ("z.dll", ["z.dll"], "z.dll"),
        ("bin/z.dll", [], "bin/z.dll"),
        ("bin/z.dll", ["z.dll"], "external"),
    ],
)
def test_a_lone_dll_of_another_machine_is_blamed_unless_it_is_far_and_not_needed(
    copy, external, expected
):
    tree = graph(module("a.exe", "z.dll"), module(copy, machine="x86"), external=external)
    assert found(tree, "a.exe") == expected


@pytest.mark.parametrize(
    ("folder", "manifest", "expected"),
    [
        ("shared", "shared.manifest", "shared/z.dll"),
        ("shared", "other.manifest", "missing"),
        ("deep/shared", "shared.manifest", "missing"),
    ],
)
def test_a_private_assembly_beside_the_exe_is_searched(folder, manifest, expected):
    tree = graph(module("a.exe", "z.dll"), f"{folder}/z.dll", File(f"{folder}/{manifest}", 0))
    assert found(tree, "a.exe") == expected


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        (["app/a.exe", "app/z.dll", "app/plugins/z.dll"], "app/plugins/z.dll"),
        (["app/a.exe", "app/z.dll", "bin/z.dll"], "app/z.dll"),
        (["app/a.exe", "app/z.dll", "top.exe", "z.dll"], "app/z.dll"),
        (["app/a.exe", "top.exe", "z.dll"], "z.dll"),
        (["app/z.dll"], "missing"),
        (["other/a.exe", "other/z.dll"], "missing"),
    ],
)
def test_a_plugin_searches_its_folder_and_then_those_of_the_exes_above(others, expected):
    tree = graph(module("app/plugins/p.dll", "z.dll"), *others)
    assert found(tree, "app/plugins/p.dll") == expected


def with_plugin(*files):
    """Return the graph in which bin/MIOpen.dll, found on PATH, loads a plugin that needs z.dll."""
    return graph(*files, "bin/MIOpen.dll", module(PLUGIN, "z.dll"))


@pytest.mark.parametrize(
    ("copies", "expected"), [(["z.dll", "bin/z.dll"], "bin/z.dll"), (["z.dll"], "z.dll")]
)
def test_a_plugin_that_a_dll_loads_searches_its_own_folder_first(copies, expected):
    assert found(with_plugin(module("a.exe", "MIOpen.dll"), *copies), PLUGIN) == expected


@pytest.mark.parametrize(("folder", "expected"), [("", "z.dll"), (f"{ENGINES}/", "missing")])
def test_a_hipdnn_engine_does_not_search_its_own_folder(folder, expected):
    engine = module(f"{ENGINES}/e.dll", "z.dll")
    tree = graph(module("a.exe", BACKEND), BACKEND, engine, f"{folder}z.dll")
    assert found(tree, engine.path) == expected


@pytest.mark.parametrize("name", ["z.dll", "Z.DLL"])
def test_a_dll_that_is_already_loaded_outranks_a_plugins_folder(name):
    tree = with_plugin(module("a.exe", "MIOpen.dll", name), "z.dll", "bin/z.dll")
    assert [each.targets for each in tree.of(PLUGIN)] == [("z.dll",)]


def test_a_dll_that_another_process_has_loaded_does_not_count():
    exes = module("a.exe", "z.dll"), module("b.exe", "MIOpen.dll")
    assert found(with_plugin(*exes, "z.dll", "bin/z.dll"), PLUGIN) == "bin/z.dll"


def test_a_dll_that_was_not_found_is_looked_for_again():
    imports = Import("MIOpen.dll", "delay"), Import("z.dll", "import")
    program = File("a.exe", 1, module=Module("x64", imports, load_flags=0x800))
    tree = with_plugin(program, "bin/z.dll")
    assert found(tree, "a.exe") == "missing"
    assert found(tree, PLUGIN) == "bin/z.dll"


def test_each_process_looks_up_a_shared_dlls_imports_for_itself():
    exes = module("one/a.exe", "b.dll"), module("two/a.exe", "b.dll")
    tree = graph(*exes, module("bin/b.dll", "z.dll"), "one/z.dll")
    assert {each.kind for each in tree.of("bin/b.dll")} == {"shipped", "missing"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([module("z.exe", "b.dll"), "b.dll"], ["z.exe"]),
        (["z.exe", "b.dll"], ["z.exe", "b.dll"]),
        ([module("z.dll", "b.dll"), "b.dll"], ["z.dll"]),
        ([module("a.exe", "b.exe"), "b.exe"], ["a.exe", "b.exe"]),
        ([module("a.dll", "b.dll"), module("b.dll", "a.dll")], ["a.dll"]),
        (["a.exe", "ucrtbase.dll"], ["a.exe"]),
        ([BACKEND, f"{ENGINES}/e.dll"], [BACKEND]),
    ],
)
def test_a_process_starts_at_each_exe_and_at_each_module_that_nothing_loads(files, expected):
    assert roots(graph(*files)) == expected


@pytest.mark.parametrize(
    ("path", "others", "expected"),
    [
        ("m.pyd", [], "machine"),
        ("pkg/m.dll", [INIT], "machine"),
        ("pkg/m.dll", [], "missing"),
        ("pkg/m.exe", [INIT], "missing"),
    ],
)
def test_pythons_dll_is_there_only_for_what_python_loads(path, others, expected):
    assert found(graph(module(path, "python312.dll"), *others), path, "python312.dll") == expected


@pytest.mark.parametrize(
    ("path", "others", "rules", "expected"),
    [
        ("pkg/m.pyd", [INIT], {}, "missing"),
        ("pkg/m.pyd", [], {}, "bin/z.dll"),
        ("pkg/m.dll", [INIT], {}, "bin/z.dll"),
        ("pkg/m.pyd", [ADDING_INIT], {}, "bin/z.dll"),
        ("pkg/m.pyd", [INIT], {"search": ("bin", "lib")}, "bin/z.dll"),
    ],
)
def test_path_is_not_searched_for_a_packages_extension(path, others, rules, expected):
    assert found(graph(module(path, "z.dll"), "bin/z.dll", *others, **rules), path) == expected


@pytest.mark.parametrize(
    ("init", "copy", "is_found"),
    [
        (INIT, "pkg/sub/z.dll", True),
        (INIT, "pkg-1.0.data/platlib/pkg/sub/z.dll", True),
        (INIT, "pkg.libs/z.dll", True),
        (INIT, "pkg/dlls/z.dll", False),
        (ADDING_INIT, "pkg/dlls/z.dll", True),
        (ADDING_INIT, "pkg2/dlls/z.dll", False),
    ],
)
def test_the_folders_that_python_searches_for_an_extension(init, copy, is_found):
    tree = graph(init, File("pkg/sub/__init__.py", 0), module("pkg/sub/m.pyd", "z.dll"), copy)
    assert found(tree, "pkg/sub/m.pyd") == (copy if is_found else "missing")


def test_an_exe_does_not_search_a_wheels_dll_folder():
    tree = graph(INIT, module("pkg/a.exe", "z.dll"), "pkg.libs/z.dll")
    assert found(tree, "pkg/a.exe") == "missing"


@pytest.mark.parametrize(("used", "expected"), [(("f",), ("real_f",)), (("other",), ())])
def test_a_forwarded_export_is_needed_only_if_it_is_used(used, expected):
    forwards = Import("z.dll", "loaded", ("real_f", "real_g"), exported_as=("f", "g"))
    tree = graph(module("a.exe", Import("b.dll", "import", used)), module("b.dll", forwards))
    assert need(tree, "b.dll").symbols == expected


def late(name="z.dll"):
    return Import(name, "delay")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["a.exe", module("fx/p.dll", late()), "z.dll"], "z.dll"),
        (["a.exe", module("fx/p.dll", late()), "fx/z.dll"], "missing"),
        (["a.exe", module("fx/p.dll", "z.dll"), "fx/z.dll"], "fx/z.dll"),
        (
            [module("fx/p.dll", late(), "q.dll"), module("fx/q.dll", "z.dll"), "fx/z.dll"],
            "fx/z.dll",
        ),
        ([module("fx/p.dll", late()), "bin/z.dll"], "bin/z.dll"),
    ],
    ids=["beside the exe", "beside the plugin", "not late", "loaded by then", "on PATH"],
)
def test_a_delay_import_is_not_searched_beside_a_plugin(files, expected):
    assert found(graph(*files), "fx/p.dll") == expected


@pytest.mark.parametrize(
    ("folder", "others", "is_found"),
    [("x", [], True), ("Plugins", [], False), ("x", [File("x-1.dist-info/WHEEL", 0)], False)],
)
def test_loose_dlls_are_taken_to_lie_beside_an_exe(folder, others, is_found):
    tree = graph(module(f"{folder}/p.dll", late()), f"{folder}/z.dll", *others)
    assert bool(need(tree, f"{folder}/p.dll").targets) == is_found


@pytest.mark.parametrize(("folder", "is_found"), [("torch/lib", True), ("pkg.libs", False)])
def test_a_delay_import_finds_only_what_a_wheel_has_loaded(folder, is_found):
    files = INIT, module("pkg/e.pyd", late()), f"{folder}/z.dll"
    assert bool(need(graph(*files), "pkg/e.pyd").targets) == is_found


def test_a_missing_delay_import_belongs_beside_the_exe():
    assert need(graph("a.exe", module("fx/p.dll", late())), "fx/p.dll").anchor == "a.exe"


@pytest.mark.parametrize(
    ("flags", "reached"),
    [
        (0, ["fx", "", "bin"]),
        (0x8, ["fx", "", "bin"]),
        (0x800, []),
        (0x900, ["fx"]),
        (0xA00, [""]),
        (0x1000, [""]),
    ],
)
def test_dependent_load_flags_replace_the_order(flags, reached):
    plugin = File(
        "fx/p.dll", 1, module=Module("x64", (Import("z.dll", "import"),), load_flags=flags)
    )
    for folder in ("fx", "", "bin"):
        files = "a.exe", plugin, f"{folder}/z.dll".lstrip("/")
        assert bool(need(graph(*files), "fx/p.dll").targets) == (folder in reached)


@pytest.mark.parametrize(
    ("package", "expected"),
    [("pkg/__init__.cp312-win_amd64.pyd", "pkg/z.dll"), ("pkg/other.pyd", "missing")],
)
def test_a_package_module_loads_its_dlls_first(package, expected):
    files = module(package, "z.dll"), module("pkg/sub/e.pyd", "z.dll"), "pkg/z.dll"
    assert found(graph(*files), "pkg/sub/e.pyd") == expected


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ([], "amdhip64_7.dll", "torch"),
        ([], "c10_hip.dll", "torch"),
        ([], "z.dll", "missing"),
        (["torch/lib/torch_cpu.dll"], "c10_hip.dll", "missing"),
    ],
)
def test_torch_supplies_its_dlls_and_the_runtime_unless_it_ships(files, name, expected):
    extension = module("ops/e.pyd", "torch_cpu.dll", name)
    assert found(graph(extension, *files), "ops/e.pyd", name) == expected


def test_torch_supplies_nothing_to_a_module_that_does_not_use_it():
    files = module("ops/e.pyd", "c10.dll"), module("ops/k.dll", "amdhip64_7.dll")
    assert found(graph(*files), "ops/k.dll", "amdhip64_7.dll") == "missing"


def test_a_package_module_makes_its_folder_a_package():
    startup = File("pkg/scripts/startup.py", 0, adds_dll_folders=True)
    files = "pkg/__init__.pyd", module("pkg/a/b/e.pyd", "z.dll"), "pkg/z.dll"
    assert found(graph(*files, startup), "pkg/a/b/e.pyd") == "pkg/z.dll"
