"""The run or encoder that a classifier starts from (--init_from), and what it hands on."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed, logger
from tfgcnn.data.labels.names import key_among
from tfgcnn.engine.layers.stored_network import PATH
from tfgcnn.engine.layers.weights import variables_of, with_taps
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID, Vocabulary
from tfgcnn.runs.encoder_file import PIECES, encoder_at, piece_keys
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.runs.vocabulary import checksum_of_arrays
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.features.ngram_counts import Counts
from tfgcnn.tasks.classify.inherited import rows_kept, without_rare
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.linear_path import counts_of
from tfgcnn.tasks.classify.rare_words import stored_rare_words
from tfgcnn.tasks.classify.subword_start import as_word_pieces
from tfgcnn.tasks.classify.targets.multi_label import MultiLabel
from tfgcnn.tasks.classify.task import ClassifierTask

_BY_LABEL = (
    *("output.kernel", "output.bias"),
    *("linear.table", "linear.overlap", "linear.bias", "linear.log_counts"),
)
_COUNTED_OR_FITTED = (
    *("linear.log_counts", "linear.log_totals"),
    *("mix.factors", "thresholds.values", "scale.values"),
)


@dataclasses.dataclass(frozen=True)
class WarmStart:
    """With no `name` it is empty, and hands nothing on."""

    name: str | None
    lexicon: ClassifierLexicon
    labels: Sequence[str]
    arrays: Mapping[str, np.ndarray]
    encoder: ModelConfig | None
    path_weights: Mapping[str, float] | None = None
    thresholds: Sequence[float] | None = None
    checksum: int | None = None

    @classmethod
    def of(cls, model: ModelConfig, least_holders: int = 1) -> "WarmStart":
        """It hands on no word or n-gram that is known to have had under `least_holders` texts."""
        if (path := model.earlier_run) is None:
            if model.pretrained:
                return cls._of_encoder(model, "the English encoder")
            return cls(None, ClassifierLexicon(Vocabulary([]), rare_words=[]), [], {}, None)
        folder = RunFolder(Path(path)).in_use
        record = read_record(folder)
        if record.config.choice.task == "encoder":
            return cls._of_encoder(model, f"the encoder in {path}")
        kind = "language model" if record.config.choice.task == "lm" else "classifier"
        lexicon, checkpoint = ClassifierLexicon.with_best_weights(folder, record)
        lexicon = dataclasses.replace(lexicon, rare_words=stored_rare_words(lexicon, record))
        encoder = record.config.model if record.config.choice.task == "lm" else record.encoder
        arrays = dict(checkpoint.arrays)
        if record.config.text.tokens == "subword":
            table = arrays.pop("embedding.table")
            pieces, arrays[PIECES] = as_word_pieces(lexicon.vocabulary.words, table)
            lexicon = ClassifierLexicon(Vocabulary([]), pieces=pieces, rare_words=[])
        elif least_holders > record.config.least_holders:
            whole, lexicon = lexicon, without_rare(lexicon, least_holders)
            for name, rows in rows_kept(whole, lexicon).items():
                if name in arrays:
                    arrays[name] = arrays[name][rows]
        fitted = record.mix, record.thresholds
        return cls(
            f"the {kind} in {path}",
            lexicon,
            record.labels,
            arrays,
            encoder,
            *fitted,
            checksum_of_arrays(checkpoint.arrays),
        )

    @classmethod
    def _of_encoder(cls, model: ModelConfig, name: str) -> "WarmStart":
        stored = encoder_at(model.earlier_run)
        pieces = piece_keys(stored.words, stored.endings)
        lexicon = ClassifierLexicon(Vocabulary([]), pieces=pieces, rare_words=[])
        checksum = checksum_of_arrays({"pieces": pieces, "steps": stored.steps, **stored.layers})
        return cls(name, lexicon, [], stored.weights_for(model), None, checksum=checksum)

    def labels_missing_from(self, labels: Sequence[str]) -> list[str]:
        return _without(self.labels, labels)

    def added_among(self, labels: Sequence[str]) -> list[str]:
        return _without(labels, self.labels) if self.labels else []

    def announce(self, labels: Sequence[str], drops_labels: bool) -> None:
        """`labels` are those of the new data."""
        if not self.name:
            return
        notes = [f"Starting from {self.name}."]
        if new := self.added_among(labels):
            notes.append(f"New labels: {listed(list(map(repr, new)))}.")
        if missing := listed(list(map(repr, self.labels_missing_from(labels)))):
            kept = (
                f"Labels kept without new rows: {missing}. {arg('drop_labels', True)} drops them."
            )
            notes.append(f"Retired labels: {missing}." if drops_labels else kept)
        logger.info(" ".join(notes))

    def share_missing_from(self, texts: np.ndarray) -> float:
        """How much of the earlier counts to keep: rows that come again are counted again."""
        known = self.lexicon.texts
        return float(np.isin(known, texts, invert=True).mean()) if len(known) else 0.0

    def copy_weights_to(self, task: ClassifierTask) -> None:
        """Copies every weight, row and column that the new model also has."""
        for name, variable in variables_of(task.model).items():
            if name in self.arrays and name not in _COUNTED_OR_FITTED:
                value = variable.numpy()
                if name == "embedding.table":
                    # A new word starts as what the earlier model took it for.
                    value[:] = self.arrays[name][UNKNOWN_ID]
                variable.assign(self._over(value, name, task))
        if task.config.model.pretrained and "output.kernel" not in self.arrays:
            # Random outputs would first teach the pretrained layers noise.
            task.model.head.kernel.assign(np.zeros(task.model.head.kernel.shape, np.float32))
        if self.thresholds and isinstance(task, MultiLabel) and task.without_rows.any():
            key = key_among(self.labels, task.labels)
            earlier = dict(zip(map(key, self.labels), self.thresholds, strict=True))
            task.set_thresholds([earlier.get(key(label), 0.5) for label in task.labels])
        # It stands until a new one is fitted, for which there may be no rows.
        if self.path_weights and self.path_weights.keys() == task.model.path_weights.first.keys():
            task.model.path_weights.set(self.path_weights)

    def ngram_counts(self, task: ClassifierTask) -> np.ndarray:
        """The earlier counts of naive Bayes, in the new model's rows and columns."""
        logs = np.zeros((len(task.lexicon.ngrams), len(task.labels)), np.float32)
        name = "linear.log_counts"
        return counts_of(self._over(logs, name, task)) if name in self.arrays else logs

    def sparse_counts(self, ngrams: np.ndarray, labels: Sequence[str]) -> Counts:
        """The same for a sparse linear path. Without naive Bayes, each weight counts as one row."""
        if not len(self.lexicon.bounds):
            return Counts(np.zeros(0, np.int64), np.zeros(0))
        keys, rows = self._weight_keys(ngrams, labels)
        logs = self.arrays.get("linear.log_counts")
        return Counts(keys, np.ones(len(keys)) if logs is None else counts_of(logs[rows, 0]))

    def _weight_keys(
        self, ngrams: np.ndarray, labels: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The keys that the earlier sparse weights have in a new model, and their earlier rows."""
        old = self.lexicon
        new_ngrams, new_labels = np.full(len(old.ngrams), -1), np.full(len(self.labels) + 1, -1)
        ours, theirs = _shared(ngrams, old.ngrams)
        new_ngrams[theirs] = ours
        ours, theirs = self._shared_labels(labels)
        new_labels[theirs] = ours
        new_ngrams, new_labels = np.repeat(new_ngrams, np.diff(old.bounds)), new_labels[old.labels]
        rows = np.flatnonzero((new_ngrams >= 0) & (new_labels >= 0))
        return (new_ngrams * len(labels) + new_labels)[rows], rows

    def _shared_labels(self, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        key = key_among(labels, self.labels)
        return _shared(*(np.array(list(map(key, own))) for own in (labels, self.labels)))

    def _over(self, value: np.ndarray, name: str, task: ClassifierTask) -> np.ndarray:
        old = np.asarray(with_taps(self.arrays[name], value.shape))
        if name.startswith(f"{PATH}."):
            if old.shape != value.shape:
                raise UserError(
                    f"The class that {arg('model')} names does not fit {self.name}, which has no "
                    f"{name} of shape {value.shape}.",
                    f"Undo the changes to its layers, or leave {arg('init_from')} out.",
                )
            return old
        if name == PIECES:
            return old
        # Words, subwords and bigrams keep their places, and the new ones come after them.
        ours, theirs = ([np.arange(size) for size in old.shape] for _ in range(2))
        by_ngram = name in ("linear.table", "linear.log_counts")
        if by_ngram and len(self.lexicon.bounds):
            keys, rows = self._weight_keys(task.lexicon.ngrams, task.labels)
            ours[0], places = _shared(weight_keys(task.lexicon, len(task.labels)), keys)
            theirs[0] = rows[places]
        else:
            if by_ngram:
                ours[0], theirs[0] = _shared(task.lexicon.ngrams, self.lexicon.ngrams)
            if name in _BY_LABEL and task.labels:
                ours[-1], theirs[-1] = self._shared_labels(task.labels)
        value[np.ix_(*ours)] = old[np.ix_(*theirs)]
        return value


def weight_keys(lexicon: ClassifierLexicon, outputs: int) -> np.ndarray:
    """`ngram * outputs + label` for each weight of a sparse linear path, or -1 if it is unused."""
    ngrams = np.repeat(np.arange(len(lexicon.ngrams)), np.diff(lexicon.bounds))
    return np.where(lexicon.labels < 0, -1, ngrams * outputs + lexicon.labels)


def _without(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    key = key_among(labels, others)
    keys = set(map(key, others))
    return [label for label in labels if key(label) not in keys]


def _shared(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.intersect1d(ours, theirs, return_indices=True)[1:]
