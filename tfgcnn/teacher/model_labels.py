"""What a teacher has labelled: as rows for its student, and as a table for people."""

import codecs
import csv
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.log import progress
from tfgcnn.data.labels.targets import Label
from tfgcnn.data.scanning import ScannedData
from tfgcnn.data.sources import Row, Source
from tfgcnn.data.writing.formulas import escaped, is_at_risk
from tfgcnn.inference.targets import target_class
from tfgcnn.teacher.job import TeacherFolder

_LEAST = 1e-3  # A smaller probability teaches nothing.


class _Joined(ScannedData):
    def rows(self) -> Iterator[Row]:
        """They are tidy already, and an amount of one of several labels may be a fraction."""
        return self.source.rows()


def joined(real: ScannedData, folder: TeacherFolder, labels: Sequence[str]) -> ScannedData:
    """The `real` rows in their order, and then the model-labelled ones."""
    arrays, kind = files.read_arrays(folder.targets), real.target_type
    digest = hashlib.sha256(ascii((real.fingerprint, labels)).encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    with folder.texts.open("rb") as file:
        digest.update(hashlib.file_digest(file, "sha256").digest())

    def rows() -> Iterator[Row]:
        weights = []
        for row in real.rows():
            weights += [] if row.weight is None else [row.weight]
            yield row._replace(label={str(row.label): 1.0} if kind == "label" else row.label)
        weight = float(np.mean(weights)) if weights else None
        for number, (text, label) in enumerate(_labelled(folder, labels, kind), 1):
            yield Row(str(folder.table), number, text, label, weight=weight)

    name = f"{real.name} and the teacher's texts"
    changes = {
        "source": Source(name, rows, real.detected, "soft" if kind == "label" else kind),
        "size": real.size + len(arrays["labels"]),
        "label_counts": {label: real.label_counts.get(label, 0) for label in labels},
        "fingerprint": digest.hexdigest(),
    }
    return _Joined(**{**vars(real), **changes})


def write_table(folder: TeacherFolder, labels: Sequence[str], kind: str, teacher: str) -> None:
    """Its columns are those that `predict` writes, and the name of the teacher."""
    with files.whole_file(folder.table) as file:
        # The byte order mark makes Excel read the file as UTF-8.
        table = csv.writer(codecs.getwriter("utf-8-sig")(file, "replace"))
        target = target_class(kind)
        is_one_label = target.has_labels and not target.several
        middle = [target.answer, "probability"] if is_one_label else [target.answer]
        table.writerow(["text", *(f"predicted_{name}" for name in middle), "model_labelled_by"])
        for text, label in progress(_labelled(folder, labels, kind), "Saving", "label"):
            if not isinstance(label, dict):
                cells = [f"{label:.12g}"]
            elif is_one_label:
                cells = next([escaped(name, is_at_risk), f"{x:.4f}"] for name, x in label.items())
            else:
                cells = [
                    escaped("|".join(name for name, x in label.items() if x >= 0.5), is_at_risk)
                ]
            table.writerow([escaped(text, is_at_risk), *cells, escaped(teacher)])


def _labelled(
    folder: TeacherFolder, labels: Sequence[str], kind: str
) -> Iterator[tuple[str, Label]]:
    """The likeliest label comes first."""
    arrays = files.read_arrays(folder.targets)
    for text, ids, amounts in zip(folder.read_texts(), *arrays.values(), strict=False):
        if kind == "number":
            yield text, float(amounts[0])
            continue
        pairs = zip(ids.tolist(), amounts.tolist(), strict=True)
        kept = {labels[n]: x for n, x in pairs if x >= min(_LEAST, amounts[0])}
        total = sum(kept.values()) if kind == "label" else 1
        yield text, {label: amount / total for label, amount in kept.items()}
