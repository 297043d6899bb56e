"""Taking every shard through a model, into an output of its own."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger, progress
from tfgcnn.base.version import VERSION
from tfgcnn.corpus import lines
from tfgcnn.corpus.folder import Counts, OutputFolder, Product
from tfgcnn.corpus.records import Bad, Fields, Results
from tfgcnn.corpus.shards import Block, Shard, blocks_of
from tfgcnn.corpus.share import Cut
from tfgcnn.corpus.workers import Workers
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.sources import Texts

_FAILURES_SHOWN = 5


class Share(NamedTuple):
    """For a job that keeps the best of the whole corpus, and so must first score all of it.

    Attributes:
        scores: gives float64 [texts], with NaN for a text that is not to be kept.
        sign: 1 if a higher score is better, or else -1.
    """

    share: float
    scores: Callable[[list[Texts]], np.ndarray]
    sign: int


class Task(NamedTuple):
    """A block for a worker, with any `results` that are known; or why there is no next block."""

    shard: Shard
    block: Block | None
    results: Results | None = None
    failure: str = ""


class Outcome(NamedTuple):
    """`part` is for the output, or is the scores."""

    part: Any = None
    good: int = 0
    kept: int = 0
    bad: Sequence[Bad] = ()
    failure: str = ""


@dataclasses.dataclass(frozen=True)
class Job:
    """
    Attributes:
        settings: says what model this is, and has every flag that changes an output, but `share`.
        answer: gives the results of the texts that go out, or is the `Share` that does.
        keep_cr: whether a carriage return at the end of a plain line is part of its text.
    """

    settings: Mapping[str, Any]
    options: ReadOptions
    fields: Fields
    answer: Callable[[list[Texts]], Results] | Share
    keep_cr: bool = False

    def key(self, **more: Any) -> str:
        described = [VERSION, self.settings, dataclasses.asdict(self.options), more]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()

    def work(self, task: Task) -> Outcome:
        """This is all that runs in a worker."""
        if not task.block:
            return Outcome(failure=task.failure)
        form, content, _ = task.block
        try:
            records, texts, bad = form.parse(content)
        except UserError as error:
            return Outcome(failure=str(error))
        if not isinstance(self.answer, Share):
            results = self.answer(texts)
        elif task.results is None:
            return Outcome(self.answer.scores(texts), len(texts), 0, bad)
        else:
            results = task.results
        part = form.with_results(records, results, self.fields)
        return Outcome(part, len(texts), len(results), bad)


class _ShardFailed(Exception):
    """It ends the work on one shard, where a `UserError`, such as a full disk, ends the job."""


Outcomes = Iterator[tuple[Task, Outcome]]


class Runner:
    """Does what is left of a job. Blocks of the next shard start while one is being finished."""

    def __init__(self, job: Job, folder: OutputFolder, workers: Workers[Task, Outcome]) -> None:
        self._job, self._folder, self._workers = job, folder, workers
        self._failures: dict[str, str] = {}
        self._notes = {"", "lines"}  # Those that have been given, or say nothing.

    def run(self, shards: Sequence[Shard]) -> Counts:
        """Counts those that an earlier run finished too. Raises at the end if a shard failed."""
        share = self._job.answer if isinstance(self._job.answer, Share) else None
        key = self._job.key(share=share and share.share)
        with self._folder.claimed(shards, key):
            try:
                counts = self._outputs(shards, key, share)
            except KeyboardInterrupt:
                logger.info("The same command will go on from the shards that are finished.")
                raise
        total = Counts(*map(sum, zip(*map(dataclasses.astuple, counts), strict=True)))
        if total.bad:
            logger.warning(
                f"Set aside {counted(total.bad, 'bad record')}, with the reason for each, in "
                f"{self._folder.receipts / '*.bad'}"
            )
        if failures := list(self._failures.values()):
            for failure in failures[1:_FAILURES_SHOWN]:
                logger.warning(failure)
            raise UserError(
                f"{len(failures):,} of {counted(len(shards), 'shard')} failed, and the others are "
                f"finished. {failures[0]}",
                "The same command will then do only what is left.",
            )
        return total

    def _outputs(self, shards: Sequence[Shard], key: str, share: Share | None) -> list[Counts]:
        outputs = {shard.name: self._folder.output(shard) for shard in shards}
        cuts: dict[str, Cut] = {}
        # What is out of date goes first, so that the folder never has the work of two jobs.
        done = _finished(outputs, lambda name: {"job": key})
        if share:
            cuts = self._cuts(shards, share)
            done = _finished(outputs, lambda name: {"cut": list(cuts.get(name, ()))})
        else:
            files.discard(self._folder.all_scores)
        if done:
            logger.info(f"{len(done):,} of {counted(len(shards), 'shard')} are already finished.")

        def tasks(shard: Shard) -> Iterator[Task]:
            if not share:
                return (Task(shard, block) for block in self._blocks(shard))
            results = _chosen(self._folder.scores(shard), cuts[shard.name], share.sign)
            return (Task(shard, block, next(results)) for block in self._blocks(shard))

        def write(shard: Shard, outcomes: Outcomes) -> None:
            cut = list(cuts.get(shard.name, ()))
            done[shard.name] = self._write(outputs[shard.name], outcomes, job=key, cut=cut)

        self._each("Writing", [one for one in shards if one.name not in done], tasks, write)
        return list(done.values())

    def _cuts(self, shards: Sequence[Shard], share: Share) -> dict[str, Cut]:
        """Scores the shards that need it, and returns the cut for each."""
        key = self._job.key(block=lines.BLOCK_BYTES)  # The scores are stored block by block.
        stored = {shard.name: self._folder.scores(shard) for shard in shards}
        done = _finished(stored, lambda name: {"job": key})

        def tasks(shard: Shard) -> Iterator[Task]:
            return (Task(shard, block) for block in self._blocks(shard))

        def write(shard: Shard, outcomes: Outcomes) -> None:
            with stored[shard.name].writing(counts := Counts(), job=key) as file:
                for _, outcome in _counted(outcomes, counts):
                    np.save(file, share.sign * outcome.part)

        self._each("Scoring", [one for one in shards if one.name not in done], tasks, write)
        scored = {name: own for name, own in stored.items() if name not in self._failures}
        cut = Cut.of(lambda: itertools.chain(*map(_scores, scored.values())), share.share)
        logger.info(f"That share ends at a score of {share.sign * cut.least:.6g}.")
        cuts = {}
        for name, product in scored.items():
            before = cut
            for scores in _scores(product):
                _, cut = cut.applied(scores)
            cuts[name] = Cut(cut.least, before.ties - cut.ties)
        return cuts

    def _each(
        self,
        doing: str,
        shards: Sequence[Shard],
        tasks: Callable[[Shard], Iterable[Task]],
        write: Callable[[Shard, Outcomes], None],
    ) -> None:
        shards = [shard for shard in shards if shard.name not in self._failures]

        def all_tasks() -> Iterator[Task]:
            for shard in shards:
                try:
                    yield from tasks(shard)
                except UserError as error:
                    yield Task(shard, None, failure=str(error))
                except OSError as error:
                    yield Task(shard, None, failure=f"Cannot read {shard.path}: {error.strerror}.")

        def size(done: tuple[Task, Outcome]) -> int:
            return block.size if (block := done[0].block) else 0

        total = sum(shard.stamp.size for shard in shards)
        outcomes = progress(self._workers.map(all_tasks()), doing, "byte", total, size)
        for shard, own in itertools.groupby(outcomes, lambda done: done[0].shard):
            try:
                write(shard, own)
            except _ShardFailed as failure:
                self._failures[shard.name] = str(failure)

    def _blocks(self, shard: Shard) -> Iterator[Block]:
        shard.digest  # noqa: B018  It must be taken first, in case the shard changes later.
        for block in blocks_of(shard, self._job.options, self._job.keep_cr):
            if block.format.note not in self._notes:
                self._notes.add(block.format.note)
                logger.info(f"{shard.path} and those like it: {block.format.note}.")
            yield block

    def _write(self, output: Product, outcomes: Outcomes, **made_with: Any) -> Counts:
        counts, write, set_aside = Counts(), None, None
        with output.writing(counts, **made_with) as file, contextlib.ExitStack() as stack:
            for block, outcome in _counted(outcomes, counts):
                write = write or stack.enter_context(
                    block.format.open_output(file, self._job.fields)
                )
                write(outcome.part)
                for bad in outcome.bad:
                    set_aside = set_aside or stack.enter_context(
                        files.whole_file(output.bad_records, output.access)
                    )
                    entry = {"file": output.shard.path, **bad._asdict()}
                    set_aside.write(json.dumps(entry).encode() + b"\n")
        return counts


def _finished(
    products: Mapping[str, Product], made_with: Callable[[str], dict[str, Any]]
) -> dict[str, Counts]:
    """Removes those that are not."""
    done = {}
    for name, product in products.items():
        if counts := product.counts(**made_with(name)):
            done[name] = counts
        else:
            product.discard()
    return done


def _counted(outcomes: Outcomes, counts: Counts) -> Iterator[tuple[Block, Outcome]]:
    """Takes one shard's. Raises if that cannot be read to its end, or proves to be mostly bad."""
    first_bad = None
    for task, outcome in outcomes:
        if outcome.failure or not task.block:
            raise _ShardFailed(outcome.failure)
        counts.read += outcome.good + len(outcome.bad)
        counts.kept += outcome.kept
        counts.bad += len(outcome.bad)
        first_bad = first_bad or next(iter(outcome.bad), None)
        yield task.block, outcome
    if first_bad and 2 * counts.bad > counts.read:
        raise _ShardFailed(
            f"{task.shard.path} is mostly bad: {counts.bad:,} of {counted(counts.read, 'record')}, "
            f"such as line {first_bad.line:,}: {first_bad.reason}. Mend it, or leave it out."
        )


def _scores(stored: Product) -> Iterator[np.ndarray]:
    """Each block's, times the sign."""
    with stored.path.open("rb") as file:
        while file.peek(1):
            yield np.load(file)


def _chosen(stored: Product, cut: Cut, sign: int) -> Iterator[Results]:
    for scores in _scores(stored):
        kept, cut = cut.applied(scores)
        yield kept_scores(sign * scores, kept)


def kept_scores(scores: np.ndarray, kept: np.ndarray) -> Results:
    """The result of a record that is kept is its score."""
    return dict(zip(np.flatnonzero(kept).tolist(), scores[kept].tolist(), strict=True))
