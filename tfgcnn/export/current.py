"""The export that a run keeps of its current weights."""

import dataclasses

import numpy as np
import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import logger
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.engine.training.summaries import PROJECTED_WORDS, write_projector
from tfgcnn.export.loading import LoadedExport
from tfgcnn.export.saved_model import next_version, write_saved_model
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.runs.vocabulary import checksum_of_arrays

_TOLERANCE = 1e-4  # The export may have been written on another kind of CPU.


def ensure_export(model: TrainedModel, folder: RunFolder) -> None:
    """A version, once written, never changes: other weights get the next."""
    done, number = model.record.exported, next_version(folder.export)
    checksum = checksum_of_arrays(model.arrays())
    if done and done["checksum"] == checksum:
        version = folder.export / str(done["version"])
        try:
            if version.is_dir() and _answers_alike(LoadedExport(version), model):
                _record(model, folder, done["version"], checksum)
                return
        except files.DamagedFile:
            logger.warning(f"{version} is damaged. Writing it again.")
            files.discard(version)
            number = done["version"]
    # The record goes first, so that a run killed in between does not export its weights twice.
    _record(model, folder, number, checksum)
    vectors = model.word_vectors(PROJECTED_WORDS)
    write_projector(folder.tensorboard, model.lexicon.vocabulary.words, vectors)
    version = write_saved_model(model, folder.export, {}, None, number)
    _record(model, folder, int(version.name), checksum)


def _record(model: TrainedModel, folder: RunFolder, version: int, checksum: int) -> None:
    record = dataclasses.replace(model.record, exported={"version": version, "checksum": checksum})
    if record != read_record(folder):
        record.write(folder)


def _answers_alike(export: LoadedExport, model: TrainedModel) -> bool:
    """If the run was killed before it wrote its version, another export may have that number."""
    servable = model.servable()
    texts = tf.constant(["", *utf8(model.lexicon.vocabulary.words[:8])])
    ours = servable.signatures["serving_default"](*[texts] * len(servable.inputs))
    theirs = export("serving_default", dict.fromkeys(export.signatures["serving_default"], texts))
    return all(
        np.shape(theirs.get(name, [])) == tuple(values.shape)
        and np.allclose(theirs[name], values, _TOLERANCE, _TOLERANCE)
        for name, values in ours.items()
        if values.dtype.is_floating
    )
