"""rocSPARSE, which rocSOLVER and hipSOLVER load by name for their sparse functions."""

from collections.abc import Iterator

from sdkverify.analysis.families.family import Family, sibling_name
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.rocm.libraries import library_of

_SPARSE = "rocsparse"


class Solvers(Family):
    """Notes a solver that ships without rocSPARSE.

    That library is large and few applications reach it, so no deploy takes it unasked.
    """

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("rocsolver", "hipsolver"):
            name = sibling_name(dll, _SPARSE)
            imports = dll.module.imports if dll.module else ()
            is_imported = any(library_of(wanted.name) == _SPARSE for wanted in imports)
            if is_imported or self.dlls(_SPARSE) or self.rules.dlls.external.matches(name):
                continue
            if_missing = IfMissing(
                "may load it by name for its sparse functions",
                "note",
                "the sparse solvers fail; the dense ones work",
                fix=f"if the application calls them, ship it, as deploy --add {name} does",
            )
            yield file_need(dll.path, "data", names.join(dll.folder, name), (), if_missing)
