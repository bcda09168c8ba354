"""Names the rule that drops a file, so that a report can say why the file goes."""

from typing import Literal, NamedTuple

from sdkverify.results import Step

Kind = Literal["drop", "keep", "keep_tensile", "trim.gemm", "trim.drop_other_archs", "leftover"]

_STEPS: dict[Kind, Step] = {
    "keep_tensile": "gemm",
    "trim.gemm": "gemm",
    "trim.drop_other_archs": "archs",
}


class DropRule(NamedTuple):
    """Names a rule by its key in the rules file, and by its pattern or library if it has one."""

    kind: Kind
    detail: str = ""

    @property
    def step(self) -> Step:
        """The step of a trim under which the saving is counted."""
        return _STEPS.get(self.kind, "rules")

    def __str__(self) -> str:
        if self.kind == "leftover":
            return "left by an interrupted run"
        return f"{self.kind} {self.detail}".strip()


LEFTOVER = DropRule("leftover")
OTHER_ARCHS = DropRule("trim.drop_other_archs")
OTHER_TYPES = DropRule("trim.gemm")
