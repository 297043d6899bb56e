"""Having a teacher embed a corpus of any size, from one file to another."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import progress
from tfgcnn.data.loading import with_absolute_paths
from tfgcnn.data.writing.arrays import open_array
from tfgcnn.settings.config import Config
from tfgcnn.teacher import hub, process
from tfgcnn.teacher.cache import CHUNK, digest_of
from tfgcnn.teacher.embedding import readable, warn_of_cuts, with_cache
from tfgcnn.teacher.job import ModelJob, TeacherFolder
from tfgcnn.teacher.run import cache_for


@dataclasses.dataclass(frozen=True)
class CorpusJob(ModelJob):
    """Turns the folder's `count` texts into its vectors."""

    work = "tfgcnn.teacher.corpus:embed"
    folder: TeacherFolder
    count: int


def embed_corpus(
    folder: TeacherFolder,
    config: Config,
    texts: Iterable[str],
    fingerprint: str,
    earlier: str | None,
) -> str:
    """Returns the digest of the teacher's files. A new start finds finished texts in the cache.

    `fingerprint` stands for the texts, which are not read if the folder has their vectors.
    `earlier` is the digest that a resumed run has.
    """
    name = with_absolute_paths(config.flat())["teacher"]
    known = files.read_json(folder.facts) if folder.facts.is_file() else {}
    is_embedded = known.get("texts") == fingerprint and folder.vectors.is_file()
    if is_embedded and known["name"] == name:
        return known["digest"]
    hub.require_extra()
    model, devices = hub.folder_of(name), config.devices
    digest = digest_of(model)
    if earlier and digest != earlier:
        raise UserError(
            f"Cannot resume with {arg('teacher')}={name}: it is not the run's teacher.",
            f"Give that, or drop {arg('resume', True)} and train in a new {arg('run_dir')}.",
        )
    if is_embedded and digest == known["digest"]:
        return digest
    files.remove(folder.facts)
    files.write_json(folder.inputs, facts := {"name": name, "texts": fingerprint, "digest": digest})
    count = len(folder.write_texts(texts))
    about = name, model, digest, devices.device, devices.precision, cache_for(folder.work, config)
    process.run(CorpusJob(*about, folder, count))
    files.write_json(folder.facts, facts)
    files.remove(folder.texts)
    files.discard(folder.work)
    return digest


def embed(job: CorpusJob) -> dict[str, Any]:
    """In the teacher's process."""
    from tfgcnn.teacher import transformer

    encoder = transformer.Encoder(job)
    warn_of_cuts(job, encoder, job.folder.read_texts())
    encode, texts = with_cache(job, encoder, job.digest), job.folder.read_texts()
    chunks = iter(lambda: list(itertools.islice(texts, CHUNK)), [])
    with open_array(job.folder.vectors, np.float16) as add:
        for chunk in progress(chunks, "Embedding the corpus", "text", job.count, len):
            add(encode(readable(chunk)))
    return {}
