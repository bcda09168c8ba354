"""Takes files from the SDKs, each library with its data and its licences, on either system."""

import dataclasses
from collections import defaultdict

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DATA_HOWS, DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory, Link
from sdkverify.planning.plan import Deployment, Item, Origin, Plan, Reason, copied
from sdkverify.planning.sdks import SourceSdks
from sdkverify.planning.trim import cut_index
from sdkverify.policy.rules import Rules
from sdkverify.results import Versions
from sdkverify.rewrites.marker import Repoint
from sdkverify.rocm.archs import SPIRV, arch_in, is_named
from sdkverify.rocm.gemm import input_type
from sdkverify.rocm.layout import as_installed, wheel_metadata
from sdkverify.rocm.libraries import is_rocm_library, is_runtime, major_minor
from sdkverify.rocm.platforms import LINUX
from sdkverify.rocm.tensile import classify, master_name, part_of, stem_of


def _own_archs(app: Analysis, sdk: Inventory) -> tuple[str, ...]:
    """Return the archs of the application's own code, or () for all, as SPIR-V runs on any GPU."""
    files = (file for file in app.tree.files if not sdk.named(file.name))
    archs = {entry.arch for f in files for bundle in f.all_bundles for entry in bundle.entries}
    for path, held in app.coverage.kernels.items():  # that of split DLLs too
        if not sdk.named(names.name_of(path)):
            archs |= held
    return () if SPIRV in archs else tuple(sorted(filter(is_named, archs)))


class Additions:
    """Collects the items to add. The application's own file of any path is kept."""

    def __init__(self, app: Plan, sdks: SourceSdks) -> None:
        self.app, self.sdks, self._sdk = app, sdks, sdks.merged
        self._archs = app.rules.package.archs or _own_archs(app.analysis, self._sdk.tree)
        self._other_archs = sdks.other_archs(self._archs)
        self._fold = app.tree.platform.fold
        self._links: list[Link] = []
        self.items = dict(app.items)
        self._paths = {self._fold(path) for path in app.items}
        self._folders = {self._fold(folder): folder for folder in app.tree.folders}
        self.wheel_metadata = wheel_metadata(app.items)
        self.counterparts: dict[str, File] = {}  # for each DLL that the SDK serves, the SDK's own
        self._users = defaultdict[str, set[str]](set)
        self._stranded: set[str] = set()
        self._unplaced: dict[tuple[str, str], None] = {}

    def plan(self) -> Plan:
        """Return the application with what has been added so far."""
        taken = (item.origin.file for item in self.items.values() if item.is_deployed)
        mismatches = (*self.app.tree.mismatches, *self.sdks.mismatches(taken))
        hip = self._versions().hip or self.app.tree.hip_version
        tree = dataclasses.replace(self.app.tree, mismatches=mismatches, hip_version=hip)
        tree = dataclasses.replace(tree, links=(*tree.links, *self._links))
        return self.app.with_items(self.items.values(), tree)

    def _versions(self) -> Versions:
        """Return the SDK's versions if its runtime came along and the application agrees."""
        own, supplied = self.app.versions, self._sdk.versions
        agrees = major_minor(own.hip) in (None, major_minor(supplied.hip))
        if agrees and any(map(is_runtime, self.counterparts)):
            return Versions(own.rocm or supplied.rocm, supplied.hip or own.hip)
        return own

    def finish(self) -> Plan:
        """Return the plan, in which each added file says who needs it."""
        plan = self.plan()
        for need in plan.analysis.graph.by(*DLL_HOWS, "named"):
            for path in need.targets:
                self._users[path].add(need.source)
        items = (
            item._replace(why=Reason(frozenset(self._users[path]))) if item.is_deployed else item
            for path, item in plan.items.items()
        )
        return dataclasses.replace(
            plan.with_items(items),
            untrimmed=plan.analysis,
            versions=self._versions(),
            deployment=Deployment(
                self.sdks,
                self._archs,
                frozenset(self._stranded),
                tuple(self._unplaced),
                frozenset(link.path for link in self._links),
            ),
        )

    def complete_own_libraries(self) -> None:
        """Add the data of DLLs that were copied by hand, or by an interrupted run.

        Another build of a DLL gets none of the SDK's data, unless it has none at all.
        """
        lacking = {
            need.source
            for need in self.app.analysis.graph.missing(*DATA_HOWS)
            if not need.if_missing or need.if_missing.severity != "note"
        }
        for file, _ in self.app.tree.modules:
            twin = self.sdks.counterpart(file)
            if twin and (self.sdks.same_build(file) or file.path in lacking):
                self._take_data(twin, file)
            if is_rocm_library(file.path) and (rival := twin or self._by_soname(file)):
                self._note_rival(file, self.sdks.origin(rival.path))

    def _by_soname(self, file: File) -> File | None:
        """Return the SDK's build of a Linux library whose file is named for another version."""
        module = file.module
        return self.sdks.dll(module.soname, module.machine) if module and module.soname else None

    def _note_rival(self, own: File, offered: Origin) -> None:
        """Record the SDK's file that the application's own displaces, so that they are compared."""
        if own.path in self.items and not _may_be_edited_copy(own, offered.file, self.app.rules):
            self.items[own.path] = self.items[own.path]._replace(rival=offered)

    def asked_files(self) -> dict[str, File]:
        """Return the SDK's files that --add names, by the paths that it matches."""
        globs = self.app.rules.deploy.add
        if not globs:
            return {}
        files = self._sdk.tree.by_any_path
        used = globs.matched_by(files)
        for glob in globs:
            if glob not in used:
                raise SdkVerifyError(f"--add {glob} (deploy.add) matches no file of any --from")
        return {
            path: file
            for path, file in files.items()
            if globs.matches(path) and file.path not in self._other_archs.dropped
        }

    def link(self, path: str, library: File) -> None:
        """Give a library that was taken a further path, unless that is in use or external."""
        path = self._as_spelt(path)
        is_external = self.app.rules.dlls.external.matches(names.name_of(path))
        if path not in self._paths and not is_external:
            self._require_room(path)
            self._paths.add(path)
            self._links.append(Link(path, names.way_to(library.path, names.folder_of(path))))

    def add_licences(self) -> None:
        """Add each DLL's licences. A wheel has them in its metadata, so pip does not strew them."""
        folder = names.join(self.wheel_metadata or "", "licenses")
        for dll, twin in list(self.counterparts.items()):
            for path, origin in self.sdks.licences(twin).items():
                self._add(origin, names.join(folder, path), dll)

    def take(self, file: File, path: str, user: str | None = None) -> File | None:
        """Add a file of the SDK with its data. Return it as placed, unless it was not added."""
        item = self._add(self.sdks.origin(file.path), path, user)
        if item and file.path in self._other_archs.cuts:
            shards = self._other_archs.cuts[file.path]
            self.items[item.file.path] = cut_index(item, shards, self.app.rules)
        if item and file.module:
            self.counterparts[item.file.path] = file
            self._take_data(file, item.file)
        return item.file if item else None

    def _add(self, origin: Origin, path: str, user: str | None) -> Item | None:
        path = self._as_spelt(path)
        if user:
            self._users[path].add(user)
        if own := self.app.analysis.inventory.find(path):
            self._require_enough(own, origin.file)
            self._note_rival(own, origin)
            return None
        is_external = self.app.rules.dlls.external.matches(names.name_of(path))
        if self._fold(path) in self._paths or is_external or not self._is_indexed(path):
            return None
        self._require_room(path)
        self._paths.add(self._fold(path))
        self.items[path] = copied(origin, path)
        return self.items[path]

    def _as_spelt(self, path: str) -> str:
        """Return a path with each folder in the letter case that it already has, and no link."""
        folder, _, name = path.rpartition("/")
        if (resolved := self.app.tree.resolve(folder)) is not None:
            folder = resolved
        if folder and self._fold(folder) not in self._folders:
            self._folders[self._fold(folder)] = self._as_spelt(folder)
        return f"{self._folders[self._fold(folder)]}/{name}" if folder else name

    def _require_room(self, path: str) -> None:
        blocked = [folder for folder in names.parents(path) if self._fold(folder) in self._paths]
        if blocked or self.app.tree.has_folder(path):
            what = f"file {blocked[0]}" if blocked else f"folder {path}"
            raise SdkVerifyError(f"cannot add {path}: the application's {what} is in the way")

    def _require_enough(self, own: File, offered: File) -> None:
        """Refuse to keep a Tensile index that was cut to fewer GEMM types or archs than are asked
        for now. The shards could be added, but nothing would lead to them."""
        if not own.index or not offered.index or part_of(own.name) not in ("master", "mapping"):
            return
        shards = self._other_archs.cuts.get(offered.path, offered.index.shards)
        types = set(map(input_type, shards)) - set(map(input_type, own.index.shards))
        archs = set(map(arch_in, shards)) - set(map(arch_in, own.index.shards))
        asked = [*self.app.rules.trim.gemm, *self.app.rules.package.archs]
        if lacking := [each for each in asked if each in types | archs]:
            raise SdkVerifyError(
                f"the application's {own.path} has nothing for {', '.join(lacking)}, and deploy "
                f"replaces no file; remove {own.folder or own.path}, and deploy again"
            )

    def _is_indexed(self, path: str) -> bool:
        """Say no for a Tensile shard that the application's own master would never lead to."""
        _, shard = classify(names.name_of(path)) or ("other", "")
        arch = arch_in(shard)
        master = arch and self.app.tree.find(names.join(names.folder_of(path), master_name(arch)))
        if not master or not master.index:
            return True
        return stem_of(shard) in map(stem_of, master.index.shards)

    def _take_data(self, twin: File, dll: File) -> None:
        """Add the files that the SDK's `twin` of a DLL finds, where `dll` will look for them."""
        count = len(self.items)
        for need in self._sdk.graph.of(twin.path):
            found = self._as_opened(need) if need.how in DATA_HOWS else {}
            paths = [names.relative(_where_asked(need, path), twin.folder) for path in found]
            if need.how == "tensile-data" and (own := self._own_tensile_folder(dll)) is not None:
                inner = (names.relative(path, need.found_in or "") for path in found)
                paths = [names.relative(names.join(own, path), dll.folder) for path in inner]
            if found and need.how == "kpack":
                paths = self._places_for_packs(dll, twin, paths)
            placed: dict[str, File | None] = {}
            for file, path in zip(found.values(), paths, strict=False):
                place, first = names.join(dll.folder, path), placed.get(file.path)
                if names.is_outside(place):
                    self._unplaced[dll.path, names.folder_of(place)] = None
                elif first and first.platform is LINUX and not self.app.only_adds:
                    self.link(place, first)
                else:
                    placed[file.path] = self.take(file, place, dll.path)
        if len(self.items) > count:
            self.counterparts[dll.path] = twin

    def _own_tensile_folder(self, dll: File) -> str | None:
        """Return the folder in which a library of the application surely reads its data already."""
        needs = (need for need in self.app.analysis.graph.of(dll.path) if not need.if_missing)
        return next((need.found_in for need in needs if need.how == "tensile-data"), None)

    def _as_opened(self, need: Need) -> dict[str, File]:
        """Return the SDK's files for a need by the paths that they are opened by, less those for
        other archs. A library comes first under its SONAME."""
        tree = self._sdk.tree
        found = {path: file for path in need.links or need.targets if (file := tree.find(path))}

        def is_second_name(path: str) -> bool:
            module = found[path].module
            return bool(module and module.soname and module.soname != names.name_of(path))

        wanted = (path for path in found if found[path].path not in self._other_archs.dropped)
        return {path: found[path] for path in sorted(wanted, key=is_second_name)}

    def _places_for_packs(self, dll: File, twin: File, packs: list[str]) -> list[str]:
        """Return where a split DLL's packs go, as seen from it; nothing if they can go nowhere.

        Its marker is repointed if they would leave the tree, or in a wheel, the DLL's package.
        """
        if not dll.marker or not dll.module or not twin.marker:
            return []
        inside = tuple(map(_without_ups, twin.marker.search_paths))
        if dll.marker.search_paths == inside:
            return list(map(_without_ups, packs))
        home = as_installed(dll.path) if self.wheel_metadata else dll.path
        places = [names.join(names.folder_of(home), path) for path in packs]
        leave_tree = any(map(names.is_outside, places))
        leave_package = self.wheel_metadata and names.common_path([home, *places]) == "."
        item = self.items[dll.path]
        if (leave_tree or leave_package) and not dll.module.signed and self.app.may_change(item):
            repointed = replace(dll, marker=replace(dll.marker, search_paths=inside))
            self.items[dll.path] = item._replace(
                file=repointed, rewrites=(*item.rewrites, Repoint(inside))
            )
            return list(map(_without_ups, packs))
        if leave_tree:
            self._stranded.add(dll.path)
            return []
        return packs


def _may_be_edited_copy(own: File, offered: File, rules: Rules) -> bool:
    """Say whether an earlier deploy, or signing, may have made `own` of the SDK's file."""
    if own.index and offered.index:
        return set(own.index.shards) < set(offered.index.shards)
    is_shrunk = rules.trim.shrink and bool(offered.bundles or offered.kpack)
    ours, theirs = own.module, offered.module
    if not ours or not theirs:
        return is_shrunk
    edits = (
        is_shrunk,
        own.marker != offered.marker,
        ours.run_path != theirs.run_path,
        ours.signed and not theirs.signed,
    )
    unedited = ("imports", "exports", "version", "linker", "soname")
    return any(edits) and all(getattr(ours, fact) == getattr(theirs, fact) for fact in unedited)


def _where_asked(need: Need, path: str) -> str:
    """Return a file's path, had it been in the folder that every release of its library tries."""
    if need.found_in is None:
        return path
    return names.join(need.name, names.relative(path, need.found_in))


def _without_ups(path: str) -> str:
    """Return a path without its `..` steps: ../.kpack/a.kpack becomes .kpack/a.kpack."""
    return "/".join(part for part in path.replace("\\", "/").split("/") if part != "..")
