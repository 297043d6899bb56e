"""What the teacher's process is given, and the files by which it answers."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tfgcnn.base import files
from tfgcnn.runs.folder import TEACHER_INPUTS

TIMED_TEXTS = 256  # The first of the folder's texts, on which teacher and student are timed.


class Labelled(NamedTuple):
    """
    Attributes:
        targets: int [rows] for one label, with -1 for a label that the model lacks;
            bool [rows, labels] for several; float [rows] for numbers.
        keys: int [rows], equal for rows that must stay in one fold.
    """

    texts: list[str]
    targets: np.ndarray
    weights: np.ndarray
    keys: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled([self.texts[row] for row in rows], *(array[rows] for array in self[1:]))


@dataclasses.dataclass(frozen=True)
class TeacherFolder:
    """A run's teacher/. `facts` is written last, and marks it as complete."""

    path: Path

    @property
    def inputs(self) -> Path:
        """What the teacher was started with. It is written first."""
        return self.path / TEACHER_INPUTS

    @property
    def facts(self) -> Path:
        return self.path / "teacher.json"

    @property
    def texts(self) -> Path:
        """The texts to label, a JSON string a line."""
        return self.path / "texts.jsonl"

    @property
    def targets(self) -> Path:
        """For each text its likeliest `labels` and their `amounts`; a number is label 0."""
        return self.path / "targets.npz"

    @property
    def vectors(self) -> Path:
        """For an encoder: float16, a row for each of its words and then for each text."""
        return self.path / "vectors.npy"

    @property
    def table(self) -> Path:
        return self.path / "model_labelled.csv"

    @property
    def work(self) -> Path:
        """What spares a stopped teacher from starting again. It is removed at the end."""
        return self.path / "work"

    def clear(self) -> None:
        """Keeps any file that somebody else has put here."""
        for path in (self.facts, self.table, self.targets, self.texts, self.work):
            files.remove(path)
        if list(self.path.glob("*")) == [self.inputs]:
            files.discard(self.path)

    def write_texts(self, texts: Iterable[str]) -> np.ndarray:
        """Returns where each starts in the file."""
        with files.whole_file(self.texts) as file:
            sizes = np.fromiter((file.write(json.dumps(x).encode() + b"\n") for x in texts), int)
        return np.cumsum(sizes) - sizes

    def read_texts(self, starts: Iterable[int] | None = None) -> Iterator[str]:
        with self.texts.open("rb") as file:
            if starts is None:
                yield from map(json.loads, file)
            for start in () if starts is None else starts:
                file.seek(start)
                yield json.loads(file.readline())


@dataclasses.dataclass(frozen=True)
class ModelJob:
    """
    Attributes:
        work: the function that does it, as `module:name`.
        model: the folder of the teacher's files, which have that `digest`.
        cache: the folder for sentence vectors.
    """

    work: ClassVar[str]
    name: str
    model: Path
    digest: str
    device: str
    precision: str
    cache: Path


@dataclasses.dataclass(frozen=True)
class EmbeddingJob(ModelJob):
    """Saves the vectors of the `texts` as the .npy file `output`."""

    work = "tfgcnn.teacher.embedding:embed"
    texts: list[str]
    output: Path


@dataclasses.dataclass(frozen=True)
class Job(ModelJob):
    """Labels a run's texts.

    Attributes:
        train: may have no rows, if there are `descriptions`.
        held_out: the validation and test rows, on which the teacher is only measured.
        descriptions: a text for each label, if --label_names is given.
        starts: where each text to label starts in the folder's file.
        augmented: whether those texts are altered copies of the training texts.
        tune: --tune_teacher.
    """

    work = "tfgcnn.teacher.labelling:label"
    folder: TeacherFolder
    target_type: str
    labels: list[str]
    train: Labelled
    held_out: dict[str, Labelled]
    descriptions: list[str]
    starts: np.ndarray
    augmented: bool
    tune: bool | None
    seed: int
