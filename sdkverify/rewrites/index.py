"""Cuts a Tensile master or mapping down to the shards that stay."""

from concurrent.futures import Executor
from dataclasses import dataclass

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import tensile
from sdkverify.model import File
from sdkverify.results import Step
from sdkverify.rewrites import Outcome
from sdkverify.rocm.tensile import is_zipped, part_of
from sdkverify.scan.store import Spool


@dataclass(frozen=True)
class CutIndex:
    """Makes an index name only `shards`. What that saves counts under `step`."""

    shards: tuple[str, ...]
    step: Step

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        if part_of(file.name) == "mapping":
            rewrite, read = tensile.rewrite_mapping, tensile.read_mapping
        else:
            rewrite, read = tensile.rewrite_index, tensile.read_index
        new = rewrite(old, is_zipped(file.name), set(self.shards).__contains__)
        if read(new, is_zipped(file.name)).shards != self.shards:
            raise FormatError("it would not name exactly the kept shards")
        return Outcome(spool.append([new]), {self.step: len(old) - len(new)})
