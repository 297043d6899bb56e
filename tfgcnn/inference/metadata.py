"""What an export says about itself, so that it can be used without its run."""

import dataclasses
import json
from typing import Any

from ..base.errors import UserError
from .thresholds import Thresholds

# The newest that this release reads, and an .onnx file's. Format 2 is for the native core.
FORMAT_VERSION = 2
_SAVED_MODEL_VERSION = 1
# A SavedModel without metadata does not show whether it learned from labels or probabilities.
UNKNOWN_TARGET = "label or soft"


@dataclasses.dataclass(frozen=True)
class Metadata:
    """It holds no path and no text of the data, since an export is made to be handed on.

    Attributes:
        labels: in the order of the `probabilities`.
        target, tokens, max_length, task: the run's flags.
        threshold: the export's --threshold.
        thresholds: each label's: for several labels, or for --per_label.
        scope_threshold: the least scope score that gets an answer.
        reject_label: that of the rows which should get none.
        pairs: whether it takes a `text_pair` too.
        columns: how the training data was read, which other data is tried with first.
        channels: of the word vectors of a classifier.
        spread: for a number, the training targets' standard deviation, which scales the loss.
        beam_size, max_new_tokens: those that a translator's default signature has built in.
        unicode_checksum: that of the `UnicodeTables` that it was trained with.
        drift: a few figures of a classifier's validation rows, to compare later texts with.
    """

    labels: list[str]
    target: str
    threshold: float
    thresholds: list[float] | None
    pairs: bool
    tokens: str
    max_length: int
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    spread: float | None = None
    channels: int = 0
    task: str = "classify"
    beam_size: int | None = None
    max_new_tokens: int | None = None
    scope_threshold: float = 0.0
    reject_label: str | None = None
    unicode_checksum: int | None = None
    drift: dict[str, Any] | None = dataclasses.field(default=None, compare=False)
    format_version: int = _SAVED_MODEL_VERSION

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of a classifier's texts."""
        return ("text", "text_pair") if self.pairs else ("text",)

    def with_thresholds(self, thresholds: Thresholds) -> "Metadata":
        overall, by_label, scope = thresholds
        return dataclasses.replace(
            self, threshold=overall, thresholds=by_label, scope_threshold=scope
        )

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, stored: str | bytes, source: object) -> "Metadata":
        """Raises ValueError if it is damaged. Keys that a later release added are passed over."""
        try:
            fields = json.loads(stored)
            if fields["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{source} has format version {fields['format_version']}, but this release "
                    f"reads up to {FORMAT_VERSION}.",
                    "Upgrade tfgcnn or tfgcnn-lite.",
                )
            names = (field.name for field in dataclasses.fields(cls))
            return cls(**{name: fields[name] for name in names if name in fields})
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(error) from None
