"""What the `inspect` command shows: how data is read, without training on it."""

from collections.abc import Iterator
from typing import Any

from tfgcnn.base.log import logger
from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.labels.hints import one_label, other_target
from tfgcnn.data.loading import announce, scan_corpus, scan_rows
from tfgcnn.data.scanning import ScannedData
from tfgcnn.review.row_figures import RowFigures, near_copies_of
from tfgcnn.settings.config import Config


def inspection(config: Config, doubts_target: bool) -> dict[str, Any]:
    settings = config.data
    if config.choice.task == "lm":
        text = scan_corpus(settings.train_data, "train", settings)
        return {**_basics(text, {}, 0), "characters": text.characters}
    tally, test_tally = RowFigures(settings.exact_labels), RowFigures()
    data = scan_rows(
        settings.train_data, "train", settings, watch=tally, target_type=config.target_type
    )
    found = {**_basics(data, data.label_counts, data.skipped), **tally.figures(data)}
    if doubts_target and (hint := other_target(data)):
        logger.warning(hint)
    if problem := one_label(data):
        logger.warning(problem)
    found["shared_with_test"] = found["near_copies_in_test"] = None
    if settings.test_data:
        known = data.detected.to_remember
        test = scan_rows(
            settings.test_data, "test", settings, known, test_tally, config.target_type
        )
        announce(test)
        found["shared_with_test"] = shared = test_tally.rows_also_in(tally)
        found["near_copies_in_test"] = near_copies_of(data, test) - shared
    return found


def usable_rows(config: Config) -> Iterator[dict[str, Any]]:
    """Yields none until all have been checked."""
    if config.choice.task == "lm":
        announce(text := scan_corpus(config.data.train_data, "train", config.data))
        yield from ({"text": line.rstrip("\r\n")} for line in text.lines())
    else:
        announce(
            data := scan_rows(
                config.data.train_data, "train", config.data, target_type=config.target_type
            )
        )
        for row in data.rows():
            pair = {} if row.pair is None else {PAIR_NAME: row.pair}
            several = data.several and isinstance(row.label, dict)
            label: Any = row.label
            extra = {"weight": row.weight, "group": row.group}
            extra = {name: value for name, value in extra.items() if value is not None}
            yield {"text": row.text, **pair, "label": list(label) if several else label, **extra}


def _basics(data: ScannedData | Corpus, labels: dict[str, int], skipped: int) -> dict[str, Any]:
    announce(data)
    return {
        "rows": data.size,
        "labels": labels,
        "skipped": skipped,
        "format": data.detected.format,
        "encoding": data.detected.encoding,
        "columns": dict(data.detected.columns),
    }
