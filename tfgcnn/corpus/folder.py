"""A job's output folder: an output for each shard, and receipts that say which are up to date.

A receipt is written before its output appears, and removed after that is gone. So a file with no
receipt is never ours, and a receipt with no file is for work that must be done again.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import filelock

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, listed, logger
from tfgcnn.base.permissions import Access
from tfgcnn.corpus.shards import Shard
from tfgcnn.data.input.file_names import JOB_STATE

_RECEIPT = ".receipt"


@dataclasses.dataclass
class Counts:
    """Of records. Those that are `read` include the `bad` ones."""

    read: int = 0
    kept: int = 0
    bad: int = 0


@dataclasses.dataclass(frozen=True)
class Product:
    """A file that is made from one shard, and the path of its receipt."""

    shard: Shard
    path: Path
    receipt: Path

    @property
    def bad_records(self) -> Path:
        return self.receipt.with_suffix(".bad")

    @property
    def access(self) -> Access:
        return Access.of([self.shard.path, self.shard.root])

    def counts(self, **made_with: Any) -> Counts | None:
        """None unless it is whole, and was made from the shard as it is now, with those values."""
        receipt = _read(self.receipt)
        if not (receipt and made_with.items() <= receipt.items() and self.path.is_file()):
            return None
        if self.path.stat().st_size != receipt["size"]:
            return None
        if not self._source().items() <= receipt.items():
            if not self.has_same_source(receipt):
                return None
            files.write_json(self.receipt, receipt | self._source())
        return Counts(**receipt["counts"])

    def has_same_source(self, receipt: dict[str, Any]) -> bool:
        size, *_ = receipt["stamp"]
        return size == self.shard.stamp.size and receipt["digest"] == self.shard.digest

    def discard(self) -> None:
        try:
            for path in (self.path, self.bad_records, self.receipt):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise files.WriteError(self.path, error) from None

    @contextlib.contextmanager
    def writing(self, counts: Counts, **made_with: Any) -> Iterator[IO[bytes]]:
        """It appears if all goes well. `counts` are to be complete by then."""
        with files.partial_for(self.receipt) as partial:
            with files.whole_file(partial, self.access) as file:
                yield file
            receipt = {**made_with, **self._source(), "digest": self.shard.digest}
            receipt |= {"size": partial.stat().st_size, "counts": dataclasses.asdict(counts)}
            files.write_json(self.receipt, receipt)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(self.path)

    def _source(self) -> dict[str, Any]:
        return {"root": str(self.shard.root), "stamp": list(self.shard.stamp)}


@dataclasses.dataclass(frozen=True)
class OutputFolder:
    path: Path

    @property
    def receipts(self) -> Path:
        """It also has the bad records."""
        return self.path / JOB_STATE / "shards"

    @property
    def all_scores(self) -> Path:
        return self.path / JOB_STATE / "scores"

    def output(self, shard: Shard) -> Product:
        receipt = self.receipts / f"{shard.name}{_RECEIPT}"
        return Product(shard, self.path / shard.name, receipt)

    def scores(self, shard: Shard) -> Product:
        receipt = self.all_scores / f"{shard.name}{_RECEIPT}"
        return Product(shard, receipt.with_suffix(".scores"), receipt)

    @contextlib.contextmanager
    def claimed(self, shards: Sequence[Shard], job: str) -> Iterator[None]:
        """Makes and locks the folder, unless that job would harm or mix with what it holds."""
        lock = filelock.FileLock(self.path / JOB_STATE / "lock", blocking=False)
        try:
            if not (self.path / JOB_STATE).is_dir():
                self._check(shards, job)  # So that no lock lands in a stranger's folder.
                (self.path / JOB_STATE).mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another job is writing to {self.path}.", "Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise files.WriteError(self.path, error) from None
        try:
            self._check(shards, job)
            files.remove_partials(self.path / JOB_STATE)
            yield
        finally:
            lock.release()

    def _check(self, shards: Sequence[Shard], job: str) -> None:
        """An output is never removed for want of its shard, which may be gone for good."""
        outputs, root = {shard.name: self.output(shard) for shard in shards}, str(shards[0].root)
        names = (path.relative_to(self.receipts) for path in self.receipts.rglob(f"*{_RECEIPT}"))
        foreign, left_over = list[str](), list[str]()
        for name in sorted({*outputs, *(name.with_suffix("").as_posix() for name in names)}):
            if not (self.path / name).exists():
                continue
            receipt = _read(self.receipts / f"{name}{_RECEIPT}")
            if not receipt:
                foreign.append(name)
            elif name not in outputs:
                is_ours = (receipt["root"], receipt["job"]) == (root, job)
                (left_over if is_ours else foreign).append(name)
            elif receipt["root"] != root and not outputs[name].has_same_source(receipt):
                foreign.append(name)
        if foreign:
            raise UserError(
                f"{self.path} has {counted(len(foreign), 'file')} from another job or program "
                f"({listed(foreign, 3)}).",
                f"Give {arg('output')} another folder, or remove what you do not need.",
            )
        if left_over:
            logger.warning(
                f"{self.path} also has {counted(len(left_over), 'output')} whose input is not in "
                f"this job ({listed(left_over, 3)}). They are neither changed nor counted."
            )


def _read(receipt: Path) -> dict[str, Any] | None:
    try:
        return json.loads(receipt.read_bytes())
    except (OSError, ValueError):
        return None
