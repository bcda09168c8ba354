"""Programs and libraries that gcc links are started by the real ld.so, in an empty environment.
The model must agree on whether they start, and on the file that meets each need."""

import functools
import os
import platform
import random
import subprocess
from pathlib import Path

import pytest

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.analysis.loaders.linux import is_loadable
from sdkverify.analysis.loaders.linux_search import is_for_other_machine
from sdkverify.checks.imports import not_exported
from sdkverify.commands.inputs import make_rules
from sdkverify.scan import scan
from tests.support.elf import elf
from tests.support.judges import judge
from tests.support.tree import Tree, rules, summary

pytestmark = [
    pytest.mark.judge,
    pytest.mark.skipif(
        (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="it needs x64 Linux"
    ),
]

# Opens its argument, if it has one, and prints the file that met each need of each module.
HOST = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
    if (count > 1 && !dlopen(words[1], RTLD_NOW)) return fputs(dlerror(), stderr), 1;
    for (struct link_map *map = _r_debug.r_map, *met; map; map = map->l_next) {
        char *file = *map->l_name ? map->l_name : words[0], *strings = 0, path[9999];
        for (ElfW(Dyn) *entry = map->l_ld; entry->d_tag; entry++)
            if (entry->d_tag == DT_STRTAB) strings = (char *)entry->d_un.d_ptr;
        for (ElfW(Dyn) *entry = map->l_ld; entry->d_tag; entry++) {
            if (entry->d_tag != DT_NEEDED) continue;
            char *name = strings + entry->d_un.d_val;
            if (*name == '$') sprintf(path, "%s%s", dirname(strdup(file)), strchr(name, '/'));
            void *library = dlopen(*name == '$' ? path : name, RTLD_NOW | RTLD_NOLOAD);
            dlinfo(library, RTLD_DI_LINKMAP, &met);
            printf("%s\t%s\t%s\n", file, name, met->l_name);
        }
    }
}
"""
USES_LIBC = "#include <stdio.h>\n__attribute__((used)) static void *use = puts;"
LINKER_SCRIPT = "/* GNU ld script, as development packages have them */\nINPUT(libother.so.1 -lm)\n"
NAMES = ["liba.so", "libb.so", "libc.so", "libd.so", "libe.so"]
FOLDERS = ["bin", "lib", "lib/deep", "lib64"]
FOLDER_LINKS = {"short": "lib/deep", "bin/libs": "../lib"}


class Linker:
    """Links modules with gcc. The symbol old_X always has the version V1, and new_X has V2."""

    def __init__(self, folder):
        self._folder, self._gcc, self._made = folder, judge("gcc"), {}

    def _once(self, key, suffix, make):
        if key not in self._made:
            self._made[key] = self._folder / f"{len(self._made)}{suffix}"
            make(self._made[key])
        return self._made[key]

    def _object(self, source):
        compile_to = functools.partial(self._gcc, "-c", "-fPIC", "-xc", "-", "-o", input=source)
        return self._once(source, ".o", compile_to)

    def _stub(self, name, symbols):
        """Return a library to link against, which leaves its name and versions in the importer."""
        link = functools.partial(self.link, soname=name, exports=symbols, versions=2)
        return self._once((name, *symbols), ".so", link)

    def link(self, path, needs=(), exports=(), versions=0, program=False, code=USES_LIBC, **tags):
        """Link a module. `needs` maps names to symbols, and `tags` are soname, rpath or runpath."""
        needs, path = dict(needs), Path(path)
        used = [symbol for symbols in needs.values() for symbol in symbols]
        sources = [HOST if program else code, *(f"int {symbol}() {{}}" for symbol in exports)]
        sources += [f"int {s}(); __attribute__((used)) static void *use = {s};" for s in used]
        flags = [] if program else ["-shared", "-nostartfiles"]
        if versions:
            nodes = ["V1 { global: old_*; };", "V2 { global: new_*; };"][:versions]
            script = self._once(versions, ".map", lambda to: to.write_text("\n".join(nodes)))
            flags.append(f"-Wl,--version-script={script}")
        if tags.get("soname"):
            flags.append(f"-Wl,-soname={tags['soname']}")
        for tag, switch in (("rpath", "disable"), ("runpath", "enable")):
            if tag in tags:
                flags += [f"-Wl,--{switch}-new-dtags", "-Xlinker", "-rpath", "-Xlinker", tags[tag]]
        inputs = [*map(self._object, sources), *(self._stub(*need) for need in needs.items())]
        path.parent.mkdir(parents=True, exist_ok=True)
        self._gcc("-fno-use-linker-plugin", "-Wl,--no-as-needed", *flags, *inputs, "-o", path)
        return path.absolute()

    @property
    def neutral_host(self):
        """A program outside the tree, with no run path and no libraries."""
        return self._once("host", "", functools.partial(self.link, program=True))


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    return Linker(tmp_path_factory.mktemp("parts"))


def start(*command, search=(), cwd="/"):
    """Run a host, with LD_LIBRARY_PATH set to some folders of the tree."""
    environment = {"LD_BIND_NOW": "1"}
    if search:
        environment["LD_LIBRARY_PATH"] = ":".join(os.path.abspath(f"tree/{f}") for f in search)
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


def really_met(started):
    """Return the needs that files of the tree met, each as its importer, its name and that file."""
    root, met = Path("tree").resolve(), set()
    for line in started.stdout.splitlines():
        importer, name, library = line.split("\t")
        importer, library = Path(importer).resolve(), Path(library).resolve()
        if library.is_relative_to(root):
            met.add((str(importer.relative_to(root)), name, str(library.relative_to(root))))
    return met


def predicted(roots, rules_file=None):
    """Return whether the model says that these modules load, and the needs as `really_met` does."""
    tree = scan("tree")
    processes = Analysis(tree, make_rules(rules_file)).graph.processes
    needs = [need for each in processes if each.root.path in roots for need in each.needs]

    def is_sound(need):
        if not need.targets:
            return need.kind == "system"
        library = tree.at(need.targets[0])
        fits = is_loadable(library) and not is_for_other_machine(library, tree.at(need.source))
        return fits and not not_exported(library.module, [need])

    met = {(need.source, need.name, need.targets[0]) for need in needs if need.targets}
    return all(map(is_sound, needs)), met


class RandomTree:
    """Makes the folder `tree`, with several copies of each library, and links to some."""

    def __init__(self, linker, seed):
        self._linker, self._random = linker, random.Random(seed)
        self.search = self._random.sample([*FOLDERS, "short"], self._random.choice([0, 0, 1, 2]))
        self._names = NAMES[: self._random.randint(2, len(NAMES))]
        for folder in FOLDERS:
            os.makedirs(f"tree/{folder}")
        for link, target in FOLDER_LINKS.items():
            os.symlink(target, f"tree/{link}")
        for name in self._names:
            for folder in self._random.sample(FOLDERS, self._random.randint(2, 3)):
                self._add_library(folder, name)

    def _chance(self, share):
        return self._random.random() < share

    def _add_library(self, folder, name):
        path = Path("tree", folder, name)
        if self._chance(0.08):
            for_32_bits = elf()[:4] + b"\1" + elf()[5:]
            others = [elf(machine="arm64"), for_32_bits, LINKER_SCRIPT.encode()]
            path.write_bytes(self._random.choice(others))
            return
        if self._chance(0.25):
            link, folder = path, self._random.choice(FOLDERS)
            path = Path("tree", folder, f"{name}.{self._random.randrange(10**6)}")
            link.symlink_to(os.path.relpath(path, link.parent))
        soname = self._random.choice([name, name, name, None, self._random.choice(self._names)])
        owners = {name, soname or name, self._random.choice(self._names)}
        versions = self._random.choice([0, 1, 2, 2, 2])
        ages = ["old"] if versions == 1 or self._chance(0.2) else ["old", "new"]
        exports = [f"{age}_{owner[:4]}" for owner in sorted(owners) for age in ages]
        self.add_module(path, 0, soname=soname, exports=exports, versions=versions)

    def add_module(self, path, least_needs=1, **options):
        folder, needs = os.path.relpath(Path(path).parent, "tree"), {}
        for name in self._random.sample(self._names, self._random.randint(least_needs, 2)):
            symbol = f"{self._random.choice(['old', 'new'])}_{name[:4]}"
            if name == options.get("soname"):
                continue
            if self._chance(0.07):
                needs[f"{self._entry(folder)}/{name}"] = ()
            else:
                is_used = self._chance(0.5) and symbol not in options.get("exports", ())
                needs[name] = (symbol,) if is_used else ()
        tag = self._random.choice(["rpath", "runpath"])
        if least_needs or self._chance(0.6):
            entries = [self._entry(folder) for _ in range(self._random.randint(least_needs, 4))]
            options[tag] = ":".join(entries)
        return self._linker.link(path, needs, **options)

    def _entry(self, folder):
        """Return a run path's entry for a module in a folder, spelt in one of many ways."""
        detours = ["short/..", "short/../../lib64", "absent/../lib", "lib/deep/../../bin"]
        target = self._random.choice([*FOLDERS, *FOLDERS, *FOLDER_LINKS, *detours, None, None])
        origin = self._random.choice(["$ORIGIN", "${ORIGIN}"])
        if target is None:
            return origin
        up = "/.." * (folder.count("/") + 1)
        return f"{origin}{up}/{target}{self._random.choice(['', '', '/', '/.'])}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SDKVERIFY_EXAMPLES", "10"))))
@pytest.mark.parametrize("what", ["program", "plugin", "program with plugin"])
def test_model_agrees_with_ldso_on_a_random_tree(linker, what, seed):
    tree = RandomTree(linker, f"{what} {seed}")
    command, roots = [linker.neutral_host], []
    if "program" in what:
        command, roots = [tree.add_module("tree/bin/app", program=True)], ["bin/app"]
    if "plugin" in what:
        command.append(tree.add_module("tree/lib/plugin.so"))
        roots.append("lib/plugin.so")
    started = start(*command, search=tree.search)
    rules_file = rules(f"[dlls]\nsearch = {tree.search}")
    starts, met = predicted(roots, rules_file)

    assert starts == (started.returncode == 0), started.stderr
    if starts:
        assert met == really_met(started)
    else:
        findings = summary(sdkverify.verify("tree", rules=rules_file))
        assert any(check.startswith("dll-") for check, _ in findings)


def faults():
    return {each for each in summary(sdkverify.verify("tree")) if each[0].startswith("dll-")}


def app(linker, *symbols, runpath="$ORIGIN/first:$ORIGIN/second"):
    return linker.link("tree/app", {"liba.so": symbols}, program=True, runpath=runpath)


@pytest.mark.parametrize(("runpath", "searches"), [("", False), (":", True), ("$ORIGIN/x:", True)])
def test_only_an_empty_entry_searches_the_current_folder(linker, runpath, searches):
    planted = linker.link("elsewhere/liba.so")
    started = start(app(linker, runpath=runpath), cwd=planted.parent)
    assert (started.returncode == 0) == searches
    assert (("runpath", "app") in summary(sdkverify.verify("tree"))) == searches


def test_library_that_defines_no_versions_is_only_warned_of(linker):
    linker.link("tree/first/liba.so", exports=["new_a"])
    started = start(app(linker, "new_a"))
    assert started.returncode == 0
    assert "no version information" in started.stderr
    assert faults() == set()


def test_library_with_no_version_table_stops_the_program(linker):
    linker.link("tree/first/liba.so", exports=["new_a"], code="")
    started = start(app(linker, "new_a"))
    assert faults() == {("dll-symbol", "first/liba.so")}
    if platform.libc_ver()[1] <= "2.36":  # a later one may be more lenient
        assert "Assertion" in started.stderr


@pytest.mark.parametrize(("versions", "starts"), [(2, True), (1, False)])
def test_another_library_can_supply_a_symbol_but_not_a_version(linker, versions, starts):
    linker.link("tree/first/libb.so", exports=["new_a"], versions=2)
    linker.link("tree/first/liba.so", {"libb.so": ()}, versions=versions, runpath="$ORIGIN")
    assert (start(app(linker, "new_a")).returncode == 0) == starts
    assert faults() == (set() if starts else {("dll-symbol", "first/liba.so")})


STRANGERS = {
    "linker script": (LINKER_SCRIPT.encode(), False),
    "program": (elf(program=True), False),
    "arm64": (elf(machine="arm64"), True),
    "32-bit": (elf()[:4] + b"\1" + elf()[5:], True),
}


@pytest.mark.parametrize("has_second", [True, False], ids=["before a sound copy", "alone"])
@pytest.mark.parametrize("stranger", STRANGERS)
def test_only_a_library_of_another_machine_is_passed_over(linker, stranger, has_second):
    content, is_passed_over = STRANGERS[stranger]
    Tree({"first/liba.so": content}).directory("tree")
    if has_second:
        linker.link("tree/second/liba.so")
    starts = is_passed_over and has_second
    assert (start(app(linker)).returncode == 0) == starts
    assert faults() == (set() if starts else {("dll-machine", "first/liba.so")})


@pytest.mark.parametrize(("holder", "starts"), [("program", True), ("opener", False)])
def test_dlopen_passes_on_the_rpath_of_the_program_alone(linker, holder, starts):
    opens = """#include <dlfcn.h>
        #include <stdlib.h>
        __attribute__((constructor)) static void open_comgr(void) {
            if (!dlopen("libamd_comgr.so.3", RTLD_NOW)) exit(1);
        }"""
    rpaths = {"program": "$ORIGIN", "opener": "$ORIGIN", holder: "$ORIGIN:$ORIGIN/deps"}
    linker.link("tree/deps/liba.so")
    linker.link("tree/libamd_comgr.so.3", {"liba.so": ()})
    linker.link("tree/libamdhip64.so.7", code=opens, rpath=rpaths["opener"])
    host = linker.link("tree/app", {"libamdhip64.so.7": ()}, program=True, rpath=rpaths["program"])
    assert (start(host).returncode == 0) == starts
    assert faults() == (set() if starts else {("dll-unreachable", "deps/liba.so")})


@pytest.mark.parametrize(
    ("script", "starts"),
    [("V1 { f; }; V2 { g; };", True), ("V1 { g; }; V2 { f; };", False), ("V1 { g; };", True)],
    ids=["same version", "other version", "no version"],
)
def test_a_symbol_of_another_version_does_not_serve(script, starts):
    def library(text):
        Path("versions").write_text(text)
        options = ["-shared", "-Wl,--version-script=versions", "-o", "tree/liba.so"]
        judge("gcc")("-xc", "-", *options, input="void f() {} void g() {}")

    Path("tree").mkdir()
    library("V1 { f; };")
    options = ["-Ltree", "-la", "-Wl,-rpath,$ORIGIN", "-o", "tree/app"]
    judge("gcc")("-xc", "-", *options, input="void f(); int main() { f(); }")
    library(script)
    assert (start(Path("tree/app").absolute()).returncode == 0) == starts
    assert faults() == (set() if starts else {("dll-symbol", "liba.so")})
