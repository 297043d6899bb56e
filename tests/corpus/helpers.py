"""Small corpora, and what a job leaves in its folder."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pyarrow

from tests.helpers import make_rows

CODECS = {
    ".gz": (gzip.compress, gzip.decompress),
    ".bz2": (bz2.compress, bz2.decompress),
    ".xz": (lzma.compress, lzma.decompress),
    ".zst": (
        lambda data: pyarrow.compress(data, "zstd", asbytes=True),
        lambda data: pyarrow.CompressedInputStream(pyarrow.BufferReader(data), "zstd").read(),
    ),
}


def write(path, content):
    """Takes text or bytes, and compresses it as the name says."""
    path, data = Path(path), content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(CODECS[path.suffix][0](data) if path.suffix in CODECS else data)
    return path


def unpacked(path):
    data = Path(path).read_bytes()
    return CODECS[suffix][1](data) if (suffix := Path(path).suffix) in CODECS else data


def records_in(path):
    return list(map(json.loads, unpacked(path).splitlines()))


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def make_records(count=30, seed=0):
    rows = make_rows(count, seed)
    return [{"id": f"{seed}-{n}", "text": text, "label": y} for n, (text, y) in enumerate(rows)]


def write_corpus(folder="shards", shards=3, count=30, suffix=".jsonl.zst"):
    """Returns the records of each shard, by its name."""
    corpus = {f"{seed}{suffix}": make_records(count, seed) for seed in range(shards)}
    for name, records in corpus.items():
        write(Path(folder, name), as_lines(records))
    return corpus


def outputs(folder):
    """The content of each file that is not hidden."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in paths)
    return {name: unpacked(Path(folder, name)) for name in names if not name.startswith(".")}


def every_name(folder):
    return sorted(path.relative_to(folder) for path in Path(folder).rglob("*"))


def set_aside(folder):
    return [entry for path in sorted(Path(folder).rglob("*.bad")) for entry in records_in(path)]
