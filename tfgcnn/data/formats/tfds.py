"""Data sets of tensorflow-datasets, named as `tfds:NAME[/CONFIG][:SPLIT]`.

TFDS, and with it TensorFlow, is imported only when one is asked for.
"""

import contextlib
import difflib
import re
import sys
from collections.abc import Iterator
from typing import Any

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed, logger
from tfgcnn.data.formats.table import Cells, Table, first_rows
from tfgcnn.data.formats.tfds_features import Features

PREFIX = "tfds:"
_SPEC = re.compile(r"tfds:([^:]*(?::\d+\.[\d*]+\.[\d*]+(?=:|$))?)(?::(.*))?", re.DOTALL)
_STANDARD_SPLITS = {
    "train": ("train", "training"),
    "valid": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing"),
}
_SECONDS_TO_CONNECT = 5


def is_tfds(path: Any) -> bool:
    return isinstance(path, str) and path.startswith(PREFIX)


def with_split(path: str, split: str, data_dir: str | None) -> str | None:
    """Adds the data set's own name for `split`, unless one is named. None if it has no such."""
    name, asked = _parsed(path)
    if asked:
        return path
    splits, usual = _prepared(name, data_dir).info.splits, _STANDARD_SPLITS[split]
    # Of MultiNLI's two, the matched split is the one that is like the training data.
    found = [known + end for end in ("", "_matched") for known in usual if known + end in splits][
        :1
    ]
    found = found or [known for known in splits if re.split(r"[\W_\d]", known)[0] in usual]
    if len(found) > 1:
        logger.info(
            f"{path} has the splits {listed(found)}. To use one, give "
            f"--{split}_data={PREFIX}{name}:{found[0]}."
        )
    return f"{PREFIX}{name}:{found[0]}" if len(found) == 1 else None


def names_a_split(path: str) -> bool:
    return bool(_parsed(path)[1])


def read(path: str, data_dir: str | None, target_type: str = "none") -> Table:
    """Has a column for each text, class, number or language. A hidden label is no label."""
    name, split = _parsed(path)
    builder, split = _prepared(name, data_dir), split or "train"
    features = Features(_library(), builder)
    if not features.columns:
        raise UserError(f"{path} has no text feature.", "Name a data set of texts.")
    try:
        dataset = features.dataset(split)
    except (AssertionError, KeyError, ValueError):
        raise UserError(
            f"{path}: it has no rows in a split {split!r}.",
            f"Give {PREFIX}{name}:SPLIT with one of {listed(list(builder.info.splits))}.",
        ) from None
    unreadable = (f"Cannot read {path}", "Delete its folder, and prepare it again.")
    with _explained(*unreadable):
        hidden = features.hidden_in(split)

    def rows() -> Iterator[Cells]:
        with _explained(*unreadable):
            yield from enumerate(features.cells(dataset, hidden), 1)

    sample = [cells for _, cells in first_rows(rows())]
    given = features.roles(target_type)
    return Table(path, "tfds", None, list(features.columns), sample, rows, given=given)


def _parsed(path: str) -> tuple[str, str | None]:
    match = _SPEC.fullmatch(path)
    assert match is not None
    return match[1], match[2]


def _library() -> Any:
    tf_setup.load_tensorflow()
    import tensorflow_datasets

    return tensorflow_datasets


def _prepared(name: str, data_dir: str | None) -> Any:
    tfds = _library()
    with _explained(
        f"Cannot open {PREFIX}{name}", f"Check its name, its config and {arg('data_dir')}."
    ):
        try:
            builder = tfds.builder(name, data_dir=data_dir)
        except tfds.core.registered.DatasetNotFoundError:
            known = tfds.list_builders(with_community_datasets=False)
            close = difflib.get_close_matches(re.split("[/:]", name)[0], known, n=1)
            advice = (
                f"Did you mean {PREFIX}{close[0]}?"
                if close
                else f"Check it, and {arg('data_dir')}."
            )
            raise UserError(f"tensorflow-datasets has no data set {name!r}.", advice) from None
    if builder.is_prepared():
        return builder
    import requests

    fix = f"Check the network, or prepare it elsewhere and give that folder as {arg('data_dir')}."
    with _explained(f"Cannot download {PREFIX}{name}", fix):
        # TFDS sets no time limit on a request, and retries for over three minutes.
        for url in [url for url in builder.url_infos or () if url.startswith("http")][:1]:
            requests.head(url, timeout=_SECONDS_TO_CONNECT)
        logger.info(f"Downloading and preparing {name} in {builder.data_dir}.")
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    return builder


@contextlib.contextmanager
def _explained(problem: str, fix: str) -> Iterator[None]:
    """TFDS raises errors of every kind, some of them pages long."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise UserError(f"{problem}: {reason.rstrip('.')}.", fix) from None
