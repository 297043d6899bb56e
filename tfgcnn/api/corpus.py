"""Running a model on several cores, and over a folder of shards."""

import contextlib
import dataclasses
import glob
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfgcnn.api import filtering
from tfgcnn.api.arguments import data_settings
from tfgcnn.api.opening import checksum
from tfgcnn.api.protected import data_files
from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger
from tfgcnn.corpus import lines
from tfgcnn.corpus.folder import OutputFolder
from tfgcnn.corpus.job import Job, Runner, Share, kept_scores
from tfgcnn.corpus.records import Fields, Results
from tfgcnn.corpus.shards import shards_at
from tfgcnn.corpus.workers import Workers, all_cores, can_fork, forked
from tfgcnn.data.formats import tfds
from tfgcnn.data.sources import Texts, read_options
from tfgcnn.data.writing.protection import STREAM, Protected, refuse_harm
from tfgcnn.data.writing.tables import Column
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.inference.threads import Threaded
from tfgcnn.settings.config import flags_of

_WORKERS = flags_of("filter")["workers"]
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w*")


def is_folder_job(input: str, output: str) -> bool:
    """Whether the output is a folder. A new one has a slash, or else no suffix and many inputs."""
    path = Path(output)
    if output.endswith(("/", "\\")) or (output != STREAM and path.is_dir()):
        return True
    if output == STREAM or path.exists() or _FILE_SUFFIX.fullmatch(path.suffix):
        return False
    return Path(input).is_dir() or (glob.escape(input) != input and not Path(input).exists())


@contextlib.contextmanager
def on_cores(model: OpenedModel, workers: int | None) -> Iterator[bool]:
    """Has the model use that many, and yields whether it does. TensorFlow keeps its own."""
    count = _WORKERS.parse("workers", workers)
    is_classifier = model.record.config.choice.task == "classify"
    if not (count and is_classifier and isinstance(backend := model.predictor.backend, Threaded)):
        yield False
        return
    before = backend.threads
    backend.use_threads(count)
    if tf_setup.owns_process():
        tf_setup.give_back_memory()  # What loading the model needed.
    try:
        yield True
    finally:
        if not tf_setup.owns_process():  # The command line is done with it.
            backend.use_threads(before)


@contextlib.contextmanager
def working(
    model: OpenedModel, work: Callable[[Any], Any], count: int, may_overlap: bool = True
) -> Iterator[Workers[Any, Any]]:
    """The model shares each task among the cores, while the next is read and the last written."""
    with on_cores(model, count) as is_threaded:
        threads = 1 if is_threaded and may_overlap and count > 1 else 0
        with contextlib.closing(Workers(work, threads)) as workers:
            yield workers


@dataclasses.dataclass(frozen=True)
class Shards:
    """A folder or glob to read, the folder to write, and the flags that say how."""

    input: str
    output: str
    workers: int | None
    data_flags: Mapping[str, Any]
    protected: Sequence[Protected]

    def filter(
        self, model: OpenedModel, baseline: OpenedModel | None, rule: filtering.Rule
    ) -> dict[str, int]:
        scorer = filtering.scorer(model, baseline, rule)

        def kept(rows: list[Texts]) -> Results:
            return kept_scores(scores := scorer(rows), rule.kept(scores))

        settings = {"command": "filter", "labels": rule.labels, "threshold": rule.threshold}
        summary = self.run(
            model,
            {**settings, "baseline": baseline and checksum(baseline)},
            Fields([Column(filtering.SCORE, float, float, repr)], on_lines=False),
            Share(rule.share, scorer, rule.sign) if rule.threshold is None else kept,
        )
        logger.info(
            f"Kept {summary['kept']:,} of {counted(summary['read'], 'record')}, in "
            f"{counted(summary['shards'], 'shard')} under {self.output}."
        )
        return summary

    def run(
        self,
        model: OpenedModel,
        settings: Mapping[str, Any],
        fields: Fields,
        answer: Callable[[list[Texts]], Results] | Share,
    ) -> dict[str, int]:
        """Takes what a `Job` does. Returns the counts of the whole job, with any earlier runs."""
        if self.input == STREAM or tfds.is_tfds(self.input):
            raise UserError(
                f"{self.output} is a folder, which gets an output for each file of the input.",
                f"Give {arg('input')} files, or {arg('output')} the name of one.",
            )
        shards, record = shards_at(self.input), model.record
        protected = [*data_files({"input": self.input}), *self.protected]
        for name in {Path(shard.name).suffix: shard.name for shard in shards}.values():
            refuse_harm(str(Path(self.output, name)), protected)
        given = data_settings(record, **self.data_flags)
        options = read_options(given, record.columns, record.config.target_type, labelled=False)
        settings = {**settings, "model": checksum(model)}
        job = Job(settings, options, fields, answer, record.config.text.tokens == "char")
        count = _WORKERS.parse("workers", self.workers) or all_cores()
        with contextlib.ExitStack() as stack:
            if count > 1 and can_fork():
                stack.enter_context(on_cores(model, 1))
                # Text shrinks, so a block may take only a small part of its size.
                most = sum(1 + 16 * shard.stamp.size // lines.BLOCK_BYTES for shard in shards)
                workers = stack.enter_context(forked(job.work, min(count, most)))
            else:
                workers = stack.enter_context(working(model, job.work, count))
            counts = Runner(job, OutputFolder(Path(self.output)), workers).run(shards)
        return {"shards": len(shards), **dataclasses.asdict(counts)}
