"""A shard goes out in its own format, unchanged but for the added fields and its bad records."""

import csv
import decimal
import io
import json
import re
import stat
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tests.corpus.helpers import (
    CODECS,
    as_lines,
    make_records,
    outputs,
    records_in,
    set_aside,
    unpacked,
    write,
    write_corpus,
)
from tests.helpers import assert_same

RECORDS = make_records(40)
TEXTS = [record["text"] for record in RECORDS]
ALL = "--threshold=0"


def without_scores(data):
    return re.sub(rb'(, "tfgcnn_score": |[,\t;])(tfgcnn_score|[\d.e-]+)(?=}?\r?\n)', b"", data)


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("suffix", ["", *CODECS])
def test_each_shard_keeps_its_name_and_compression(run, sift, suffix):
    name = f"2026/part.jsonl{suffix}"
    write(f"shards/{name}", as_lines(RECORDS))
    write(f"shards/none.jsonl{suffix}", as_lines(RECORDS[:3]))
    write(f"shards/empty.txt{suffix}", "")
    chances = run.predict_proba(TEXTS)[:, 1]
    expected = [record for record, own in zip(RECORDS, chances, strict=True) if own >= 0.5]
    assert sift() == {"shards": 3, "read": 43, "kept": len(expected), "bad": 0}
    found = records_in(f"kept/{name}")
    assert_same([record.pop("tfgcnn_score") for record in found], chances[chances >= 0.5])
    assert found == expected != []
    assert unpacked(f"kept/none.jsonl{suffix}") == unpacked(f"kept/empty.txt{suffix}") == b""


def test_a_line_keeps_its_very_bytes(sift):
    shards = {
        "a.json": '{"text":"caf\\u00e9",  "n":1.10,"big":0.12345678901234567890}\r\n' * 20,
        "b.jsonl": '{"Text": "great \u2028 film", "tfgcnn_score": "mine"}\n',
        "c.txt": " great \t\r\nlovely\x0c\n" * 60,
        "d.csv": '\ufeffid,"text"\r\n' + '007,"great, ""very""\nlovely"\r\n=1+1,dull\r\n' * 30,
        "e.tsv": "text\tid\n" + "great\tx\n" * 200 + '"so\tx\ndull"\tx\n',
        "f.csv": "text;id\n",
    }
    for name, content in shards.items():
        write(f"shards/{name}", content)
    assert sift(ALL) == {"shards": 6, "read": 403, "kept": 403, "bad": 0}
    found = {name: without_scores(data).decode() for name, data in outputs("kept").items()}
    assert json.loads(found.pop("b.jsonl")).keys() == {"Text", "tfgcnn_score", "tfgcnn_score_2"}
    assert found == {name: content for name, content in shards.items() if name != "b.jsonl"}


def test_predict_adds_the_same_fields_in_every_format(run, sift):
    write("shards/a.jsonl.gz", as_lines(RECORDS))
    write("shards/b.csv.xz", as_csv([RECORDS[0], *(record.values() for record in RECORDS)]))
    write("shards/c.txt", "\n".join(TEXTS))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), "shards/d.parquet")
    assert sift(command="predict") == {"shards": 4, "read": 160, "bad": 0}
    results = run.predict(TEXTS)
    tables = [
        records_in("kept/a.jsonl.gz"),
        list(csv.DictReader(io.StringIO(unpacked("kept/b.csv.xz").decode()))),
        pyarrow.parquet.read_table("kept/d.parquet").to_pylist(),
    ]
    for rows in tables:
        chances = [float(row.pop("predicted_probability")) for row in rows]
        assert_same(chances, [result["probability"] for result in results])
        assert [row.pop("predicted_label") for row in rows] == [x["label"] for x in results]
        assert rows == RECORDS
    lines = [line.split("\t")[:2] for line in Path("kept/c.txt").read_text("utf-8").splitlines()]
    assert lines == [[text, x["label"]] for text, x in zip(TEXTS, results, strict=True)]
    sift("--top_k=2", "--threshold=1", command="predict")
    first = records_in("kept/a.jsonl.gz")[0]
    assert first["predicted_label"] is None
    assert first["predicted_label_2"] == list(results[0]["probabilities"])[1]


def test_score_adds_its_figures(trained_lm, sift):
    model = trained_lm("gate_cnn")
    write("shards/a.jsonl", as_lines(RECORDS[:3]))
    sift(f"--run_dir={model.run_dir}", command="score")
    expected = [{**x, **own} for x, own in zip(RECORDS, model.score(TEXTS[:3]), strict=False)]
    assert records_in("kept/a.jsonl") == [pytest.approx(record) for record in expected]


def test_parquet_keeps_its_types_and_compression(sift):
    columns = {
        "text": pyarrow.array([*TEXTS, None]).dictionary_encode(),
        "price": [decimal.Decimal("1.10")] * 41,
        "meta": [{"at": [n]} for n in range(41)],
    }
    Path("shards").mkdir()
    table = pyarrow.table(columns, metadata={"made by": "a test"})
    pyarrow.parquet.write_table(table, "shards/a.parquet", compression="zstd")
    pyarrow.parquet.write_table(table[:0], "shards/b.parquet", compression="none")
    assert sift(ALL) == {"shards": 2, "read": 41, "kept": 40, "bad": 1}
    given, found = map(pyarrow.parquet.read_table, ("shards/a.parquet", "kept/a.parquet"))
    assert found.schema == pyarrow.parquet.read_schema("kept/b.parquet")
    found = found.drop_columns("tfgcnn_score")
    assert found.schema.equals(given.schema, check_metadata=True)
    assert found.to_pylist() == given.to_pylist()[:40]
    footer = pyarrow.parquet.read_metadata("kept/a.parquet")
    assert footer.row_group(0).column(0).compression == "ZSTD"
    assert [(x["line"], x["reason"]) for x in set_aside("kept")] == [(41, "its text is null")]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("text,n\r\ncafé,x\r\n".encode("utf-16"), []),
        ("text,n\ncafé,x\n".encode("cp1252"), ["--encoding=cp1252"]),
        ("text,n\rcafé,x\r".encode(), []),
        ("text,n,\ncafé,x\n".encode(), []),
        ("sep=;\ntext;n\ncafé;x;;".encode(), []),
    ],
)
def test_files_as_people_save_them(sift, content, flags):
    write("shards/a.csv", content)
    assert sift(*flags, command="predict") == {"shards": 1, "read": 1, "bad": 0}
    *_, header, row = (re.split("[,;]", x) for x in unpacked("kept/a.csv").decode().splitlines())
    found = dict(zip(header, row, strict=True))
    assert (found["text"], found["n"], found["predicted_label"]) == ("café", "x", "good")


def test_nested_and_joined_fields(run, sift):
    write("shards/a.jsonl", as_lines([{"title": "great", "page": {"body": "film"}}]))
    sift(ALL, "--text_column=title,page.body")
    score = records_in("kept/a.jsonl")[0]["tfgcnn_score"]
    assert_same(score, run.predict_proba(["great film"])[0, 1])


BAD_JSON = {
    b'{"text": "cut': "not valid JSON",
    b'{"text": "caf\xe9"}': "--encoding",
    b'{"id": "1"}': "no 'text'",
    b'{"text": null}': "no 'text'",
    b'{"text": {"a": 1}}': "not a string",
    b'{"text": "a"}{"text": "b"}': "more follows",
    b"[1, 2]": "not a JSON object",
    b"[" * 5000: "nested too deeply",
    b'{"text": "' + b"x" * 9000 + b'"}': "over 6,000 bytes",
}
BAD_CSV = {
    b'"never closed,x': "quote is not closed",
    b"one,too,many": "3 fields",
    b"caf\xe9,x": "--encoding",
    b"text,id": "repeats the header",
}


@pytest.mark.parametrize("flag", [ALL, "--keep=1"])
@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.csv", "a.txt"])
def test_a_bad_record_is_set_aside_and_spoils_no_other(sift, monkeypatch, name, flag):
    monkeypatch.setattr("tfgcnn.data.input.limits.LINE_CHARACTERS", 6000)
    head, good, bad = {
        "a.jsonl.gz": ([], b'{"text": "great"}', BAD_JSON),
        "a.csv": ([b"text,id"], b'"great, very",x', BAD_CSV),
        "a.txt": ([], b"great", {b"caf\xe9": "--encoding"}),
    }[name]
    lines = [*head, *(line for own in bad for line in (own, *[good] * 9))]
    write(f"shards/{name}", b"\n".join(lines))
    counts = {"shards": 1, "read": 10 * len(bad), "kept": 9 * len(bad), "bad": len(bad)}
    assert sift(flag) == sift(flag) == counts
    kept = without_scores(unpacked(f"kept/{name}")).splitlines()
    assert kept == head + [good] * counts["kept"]
    for entry, (line, reason) in zip(set_aside("kept"), bad.items(), strict=True):
        assert entry["file"] == f"shards/{name}" and reason in entry["reason"]
        assert lines[entry["line"] - 1] == line
        assert entry["record"][:1000] == line.decode(errors="backslashreplace")[:1000]


WHOLE = as_lines(make_records(300)).encode()


@pytest.mark.parametrize("flag", [ALL, "--keep=0.5"])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *((f"1x.jsonl{x}", codec[0](WHOLE)[:-9], "cut-off") for x, codec in CODECS.items()),
        ("1x.jsonl", WHOLE[:-9], "cut short, in line 300"),
        ("1x.jsonl.gz", b"", "cut short"),
        ("1x.csv", b'id,text\n1,great\n2,"the pl', "cut short, in line 3"),
        ("1x.parquet", b"PAR1\x15\x04", "cut-off"),
        ("1x.jsonl", b'{"text": "great"}\nno\nnor this\n', "mostly bad: 2 of 3 records"),
        ("1x.jsonl", b'{"id": "doc-1"}\n', "not clear if column 'id'"),
        ("1x.json", b'[{"text": "great"}]', "not JSON Lines"),
        ("1x.pdf", b"%PDF-1.7", "not text"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_spoiled_shard_fails_the_job_after_the_others(sift, flag, name, content, message):
    corpus = write_corpus(count=6)
    Path("shards", name).write_bytes(content)
    said = sift(flag, fails=True)
    assert "1 of 4 shards failed" in said and name in said and message in said
    assert outputs("kept").keys() == corpus.keys() and not set_aside("kept")
    Path("shards", name).unlink()
    assert sift(flag)["read"] == 18


def test_a_glob_is_named_from_its_first_wildcard(sift):
    write("crawl/2026/a.txt", "great\n"), write("crawl/2026/b.csv", "")
    sift("--input=crawl/*/*.txt")
    sift("--input=crawl/2026/a.txt", "--output=one/")
    assert outputs("kept") == {"2026/a.txt": b"great\n"} and outputs("one").keys() == {"a.txt"}


def test_one_jobs_output_is_the_next_ones_input(cli, run, sift):
    write_corpus()
    kept = sift()["kept"]
    done = cli("predict", f"--run_dir={run.run_dir}", "--input=kept", "--output=labelled")
    assert f"Wrote {kept} results, in 3 shards" in done.err and "left out" not in done.err


def test_outputs_are_as_private_as_their_shards(sift):
    write("shards/a.jsonl", as_lines([*RECORDS, {}])).chmod(0o600)
    sift()
    for path in (Path("kept/a.jsonl"), *Path("kept").rglob("*.bad")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_progress_is_in_bytes_with_the_time_left(cli, run, monkeypatch):
    monkeypatch.setattr("tfgcnn.base.log.SECONDS_BETWEEN_LINES", -1)
    size = f"{write('shards/a.jsonl', WHOLE).stat().st_size:,}"
    said = cli("predict", f"--run_dir={run.run_dir}", "--input=shards", "--output=kept").err
    assert f"{size} bytes of {size}, about 00:00 left" in said
