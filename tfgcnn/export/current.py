"""The export that a run keeps of its current weights."""

import dataclasses

from tfgcnn.engine.layers import weights
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.engine.training.summaries import PROJECTED_WORDS, write_projector
from tfgcnn.export.saved_model import next_version, write_saved_model
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record


def ensure_export(model: TrainedModel, folder: RunFolder) -> None:
    """A version, once written, never changes: other weights get the next."""
    done = model.record.exported
    checksum = weights.checksum(weights.snapshot(weights.variables_of(model.task.model)))
    missing = not (
        done and done["checksum"] == checksum and (folder.export / str(done["version"])).is_dir()
    )
    if missing:
        done = {"version": int(next_version(folder.export).name), "checksum": checksum}
    # The record goes first, so that a run killed in between does not export its weights twice.
    record = dataclasses.replace(model.record, exported=done)
    if record != read_record(folder):
        record.write(folder)
    if missing:
        vectors = model.word_vectors(PROJECTED_WORDS)
        write_projector(folder.tensorboard, model.lexicon.vocabulary.words, vectors)
        write_saved_model(model, folder.export, {}, None)
