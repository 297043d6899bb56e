"""A record goes out of `filter`, `predict` and `score` as it came in."""

import datetime
import decimal
import json
from pathlib import Path

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest

from tests.helpers import make_lines

TEXTS = [make_lines(4, seed=5)[0], "qzx wvk jjq", make_lines(4, seed=5)[1], "电影很好看"]
RECORDS = [
    {"text": text, "id": n, "ok": n > 1, "no": None, "meta": {"url": "007", "at": [n, 1]}}
    for n, text in enumerate(TEXTS)
]


@pytest.fixture
def written(cli, run, trained_lm, monkeypatch):
    """Runs a command in small blocks, and returns its output's path."""
    monkeypatch.setattr("tfgcnn.data.unlabelled._BLOCK_RECORDS", 3)
    monkeypatch.setattr("tfgcnn.data.writing.originals._BATCH_ROWS", 2)

    def call(command, input, output, *flags):
        run_dir = (run if command == "predict" else trained_lm("gate_cnn")).run_dir
        done = cli(command, f"--run_dir={run_dir}", "--input", input, "--output", output, *flags)
        assert done.status == 0, done.err
        return Path(output)

    return call


def write(name, records):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), name)
    elif name.endswith(".arrow"):
        pyarrow.feather.write_feather(pyarrow.Table.from_pylist(records), name)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(records))
    else:
        Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def read(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


@pytest.mark.parametrize("command", ["filter", "predict", "score"])
@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
@pytest.mark.parametrize("input", ["in.jsonl", "in.json", "in.parquet", "in.arrow", "shards"])
def test_types_and_nesting_are_kept(written, command, input, output):
    if input == "shards":
        write("shards/1.parquet", RECORDS[:1]), write("shards/2.jsonl", RECORDS[1:])
    else:
        write(input, RECORDS)
    flags = ["--keep_columns"] if output == "out.jsonl" and command != "filter" else []
    found = read(written(command, input, output, *flags))
    expected = RECORDS[::2] if command == "filter" else RECORDS
    assert repr([dict(list(record.items())[:5]) for record in found]) == repr(expected)


def test_a_line_keeps_its_very_text(written):
    lines = ['{"text":"é",  "n":1.10,"big":0.12345678901234567890}', '{"text": "b", "n": 1e5}']
    Path("in.jsonl").write_text("\n".join(lines), "utf-8")
    assert written("filter", "in.jsonl", "out", "--keep=1").read_text("utf-8").splitlines() == lines
    assert written("filter", "in.jsonl", "out.txt", "--keep=1").read_text("utf-8") == "é\nb\n"
    found = written("filter", "in.jsonl", "out.jsonl", "--keep=1").read_text("utf-8").splitlines()
    assert [line.partition(', "bits_per_byte"')[0] + "}" for line in found] == lines
    found = written("score", "in.jsonl", "out.jsonl", "--keep_columns=n,big").read_text()
    assert found.startswith('{"n": 1.10, "big": 0.12345678901234567890, "log_probability"')


def test_plain_lines_and_csv_cells_stay_as_they_were(written):
    Path("in.txt").write_bytes(text := b" the cat \t\r\npurrs\n")
    assert written("filter", "in.txt", "out.txt", "--keep=1").read_bytes() == text
    Path("in.csv").write_text("id,day,ok,text\n007,2026-01-02,true,the cat\n")
    found = written("filter", "in.csv", "out.csv").read_text("utf-8-sig")
    assert found.splitlines()[1].startswith("007,2026-01-02,true,the cat,")


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("meta", {"meta": RECORDS[0]["meta"]}),
        ("ok,meta.url", {"ok": False, "meta": {"url": "007"}}),
    ],
)
def test_a_nested_field_can_be_named(written, flag, expected):
    input = write("in.jsonl", RECORDS)
    found = read(written("score", input, "out.jsonl", f"--keep_columns={flag}"))[0]
    assert dict(list(found.items())[:-4]) == expected


def test_parquets_own_types(written):
    given = pyarrow.table(
        {
            "text": pyarrow.array(TEXTS, pyarrow.large_string()),
            "small": pyarrow.array([1, 2, None, 4], pyarrow.int8()),
            "price": [decimal.Decimal("1.10")] * 4,
            "at": [datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)] * 4,
            "kind": pyarrow.array(list("abab")).dictionary_encode(),
            "map": pyarrow.array([[("k", 1)]] * 4, pyarrow.map_(pyarrow.string(), pyarrow.int32())),
            "nan": [float("nan")] * 4,
        },
        metadata={"made by": "a test"},
    )
    pyarrow.parquet.write_table(given, "in.parquet")
    given = pyarrow.parquet.read_table("in.parquet")
    found = pyarrow.parquet.read_table(written("filter", "in.parquet", "out.parquet"))
    found = found.drop_columns("bits_per_byte")
    assert found.schema.equals(given.schema, check_metadata=True)
    assert repr(found.to_pylist()) == repr(given.to_pylist()[::2])
    line = written("filter", "in.parquet", "out.jsonl").read_text()
    assert (
        '"small": 1, "price": 1.10, "at": "2026-01-02T00:00:00+00:00", "kind": "a", '
        '"map": {"k": 1}, "nan": null'
    ) in line
    pyarrow.parquet.write_table(given[:0], "none.parquet")
    empty = pyarrow.parquet.read_table(written("filter", "none.parquet", "out.parquet"))
    assert empty.schema.types[:-1] == given.schema.types


def test_records_that_differ_lose_no_value_in_parquet(written):
    early = {"text": "a", "n": 1, "id": 2**60 + 1, "m": {"a": 1}, "mixed": True, "none": {}}
    late = {"text": "b", "n": 0.5, "id": 0.5, "m": {"b": "x"}, "mixed": 0.5, "late": [1]}
    early["inner"] = [0.5, True]
    found = read(written("score", write("in.jsonl", [early] * 3 + [late]), "out.parquet"))[2:]
    expected = {
        "n": [1, 0.5],
        "m": [{"a": 1, "b": None}, {"a": None, "b": "x"}],
        "late": [None, [1]],
        "id": [str(2**60 + 1), "0.5"],
        "mixed": ["true", "0.5"],
        "none": ["{}", None],
        "inner": ["[0.5, true]", None],
    }
    assert {name: [row[name] for row in found] for name in expected} == expected


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_partitions_column_goes_with_its_records(written, suffix):
    write(f"d/year=2026/1.{suffix}", RECORDS)
    found = read(written("filter", "d", f"out.{suffix}"))[0]
    assert (found["year"], found["meta"]) == ("2026", RECORDS[0]["meta"])
