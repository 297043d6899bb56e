"""Compressed files and zip archives, wherever a file is read."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from tests.helpers import REVIEWS, read_pairs
from tfgcnn import UserError
from tfgcnn.data import corpus
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.input import limits
from tfgcnn.data.input.opening import unpacked
from tfgcnn.data.vectors.word_files import WordFile

FRAME = pd.DataFrame(REVIEWS, columns=["text", "label"])
CSV = FRAME.to_csv(index=False).encode()


def zip_of(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


STREAMS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
PACKINGS = {**STREAMS, "zip": lambda data: zip_of({"data": data})}


@pytest.mark.parametrize("suffix", PACKINGS)
def test_tables_and_vectors_are_read(suffix):
    pack = PACKINGS[suffix]
    assert read_pairs(f"d/a.csv.{suffix}", pack(CSV)) == REVIEWS
    assert read_pairs(f"d/b.parquet.{suffix}", pack(FRAME.to_parquet())) == REVIEWS
    assert read_pairs("d") == REVIEWS * 2
    assert read_pairs("no_suffix", pack(CSV)) == REVIEWS
    Path("vectors").write_bytes(pack(b"good 1 2\nbad 3 4\n"))
    assert WordFile("vectors").channels == 2


@pytest.mark.parametrize("suffix", STREAMS)
def test_joined_streams_are_read_whole_from_a_pipe(suffix):
    pipe = io.BufferedReader(io.BytesIO(STREAMS[suffix](b"one\n") + STREAMS[suffix](b"two\n")))
    assert unpacked(pipe, "standard input", None).read() == b"one\ntwo\n"


@pytest.mark.parametrize("content", [zip_of({"a.csv": CSV}), FRAME.to_parquet()], ids=["zip", "pq"])
def test_what_a_pipe_cannot_carry_is_named(content):
    with pytest.raises(UserError, match="which a pipe cannot carry"):
        unpacked(io.BufferedReader(io.BytesIO(content)), "standard input", None)


@pytest.mark.parametrize("suffix", PACKINGS)
def test_damage_and_size_are_refused(suffix, monkeypatch):
    pack = PACKINGS[suffix]
    with pytest.raises(UserError, match=rf"^a\.{suffix} is a cut-off or damaged"):
        read_pairs(f"a.{suffix}", pack(CSV)[:-20])
    with pytest.raises(UserError, match="compressed twice"):
        read_pairs(f"a.{suffix}", pack(gzip.compress(CSV)))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    for start in (b"", b"PAR1\x15"):
        with pytest.raises(UserError, match="over 200 times its size"):
            read_pairs(f"a.{suffix}", pack(start + b"a,b\n" * 10**5))


def test_a_zip_file_has_one_table_among_what_is_not_data():
    others = {"d/": "", "d/README.md": "x", "__MACOSX/d/._a.csv": "x", "d/paper.pdf": "x"}
    assert read_pairs("a.zip", zip_of({**others, "d/a.csv": CSV})) == REVIEWS
    FRAME.to_excel("a.xlsx", index=False)
    assert read_pairs("a.zip", zip_of({"a.xlsx": Path("a.xlsx").read_bytes()})) == REVIEWS
    assert read_pairs("workbook", Path("a.xlsx").read_bytes()) == REVIEWS
    with pytest.raises(UserError, match=r"several files \('train.csv', 'test.csv'\). Unpack it"):
        read_pairs("a.zip", zip_of({"train.csv": CSV, "test.csv": CSV}))
    with pytest.raises(UserError, match="holds no file of data"):
        read_pairs("a.zip", zip_of(others))


def test_the_name_inside_tells_a_table_from_running_text():
    def lines(name, content):
        Path(name).write_bytes(content)
        options = ReadOptions(roles=("text",), target_type="none")
        return "".join(corpus.from_path(name, options).lines()).splitlines()

    texts = [text for text, _ in REVIEWS]
    assert lines("a.zip", zip_of({"a.csv": CSV})) == texts
    assert lines("a.CSV.XZ", lzma.compress(CSV)) == texts
    assert lines("a.zip", zip_of({"a.txt": CSV})) == CSV.decode().splitlines()
