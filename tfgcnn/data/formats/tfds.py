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
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import listed, logger
from tfgcnn.data.table import Cells, Table, as_cell, first_rows

PREFIX = "tfds:"
_SPEC = re.compile(r"tfds:([^:]*(?::\d+\.[\d*]+\.[\d*]+(?=:|$))?)(?::(.*))?", re.DOTALL)
_STANDARD_SPLITS = {"train": ("train",), "valid": ("validation", "valid", "dev"), "test": ("test",)}
_SECONDS_TO_CONNECT = 5
_BATCH = 512


def is_tfds(path: Any) -> bool:
    return isinstance(path, str) and path.startswith(PREFIX)


def with_split(path: str, split: str, data_dir: str | None) -> str | None:
    """Adds the data set's own name for `split`, unless one is named. None if it has no such."""
    name, asked = _parsed(path)
    if asked:
        return path
    splits = _prepared(name, data_dir).info.splits
    return next(
        (f"{PREFIX}{name}:{known}" for known in _STANDARD_SPLITS[split] if known in splits), None
    )


def names_a_split(path: str) -> bool:
    return bool(_parsed(path)[1])


def read(path: str, data_dir: str | None) -> Table:
    """Has a column for each feature that is one text, class or number. Label -1 is no label."""
    name, split = _parsed(path)
    builder, features = _prepared(name, data_dir), _library().features
    described = builder.info.features
    scalars = {
        key: feature
        for key, feature in sorted(described.items() if hasattr(described, "items") else [])
        if isinstance(feature, features.Tensor) and feature.shape == ()
    }
    if not scalars:
        raise UserError(f"{path} has no text feature. Name a data set of texts.")
    try:
        decoders = _library().decode.PartialDecoding(dict.fromkeys(scalars, True))
        dataset = builder.as_dataset(split or "train", decoders=decoders).batch(_BATCH)
    except (AssertionError, KeyError, ValueError):
        raise UserError(
            f"{path}: it has no rows in a split {split or 'train'!r}. "
            f"Give {PREFIX}{name}:SPLIT with one of {listed(list(builder.info.splits))}."
        ) from None
    classes = {k: f.names for k, f in scalars.items() if isinstance(f, features.ClassLabel)}

    def cell(key: str, value: Any) -> str:
        if key in classes:
            return "" if value < 0 else classes[key][value]
        return value.decode(errors="replace") if isinstance(value, bytes) else as_cell(value)

    def rows() -> Iterator[Cells]:
        number = 0
        with _explained(f"Cannot read {path}", "Delete its folder, and prepare it again."):
            for batch in dataset.as_numpy_iterator():
                for values in zip(*(batch[key].tolist() for key in scalars), strict=True):
                    yield (number := number + 1), list(map(cell, scalars, values))

    texts = [key for key, feature in scalars.items() if isinstance(feature, features.Text)]
    supervised = [key for key in builder.info.supervised_keys or () if isinstance(key, str)]
    given = {}
    for role, keys in (("text", texts), ("label", list(classes))):
        if len(keys := [key for key in keys if key in supervised] or keys) == 1:
            given[role] = keys[0]
    sample = [cells for _, cells in first_rows(rows())]
    return Table(path, "tfds", None, list(scalars), sample, rows, given=given)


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
    with _explained(f"Cannot open {PREFIX}{name}", "Check its name, its config and --data_dir."):
        try:
            builder = tfds.builder(name, data_dir=data_dir)
        except tfds.core.registered.DatasetNotFoundError:
            known = tfds.list_builders(with_community_datasets=False)
            close = difflib.get_close_matches(re.split("[/:]", name)[0], known, n=1)
            advice = f"Did you mean {PREFIX}{close[0]}?" if close else "Check it, and --data_dir."
            raise UserError(f"tensorflow-datasets has no data set {name!r}. {advice}") from None
    if builder.is_prepared():
        return builder
    import requests

    fix = "Check the network, or prepare it elsewhere and give that folder as --data_dir."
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
        raise UserError(f"{problem}: {reason.rstrip('.')}. {fix}") from None
