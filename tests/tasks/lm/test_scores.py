"""Bits per byte, and filtering by them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import ROOT, assert_same, make_lines, slow_but, write_csv
from tfgcnn.tasks.lm.padding import unpadded

LIKE = make_lines(4, seed=5)
UNLIKE = ["qzx wvk jjq pf", "电影很好看", "purrs the . cat", "<unk> <unk> <unk>"]
MIXED = [line for pair in zip(LIKE, UNLIKE, strict=True) for line in pair]
each_kind = pytest.mark.parametrize(
    "form", slow_but([()], [(), ("subword",), ("char", "line")]), ids=str
)


@each_kind
def test_unknown_text_costs_more_bits_a_byte(trained_lm, form):
    run = trained_lm("gate_cnn", *form)
    like, unlike = ([x["bits_per_byte"] for x in run.score(lines)] for lines in (LIKE, UNLIKE))
    assert max(like) < min(unlike[:2])
    known, unknown = run.score(["the cat", "the 电"])
    assert known["unknown"] == 0 and unknown["unknown"] == (form != ("subword",))
    bits = -known["log_probability"] / math.log(2)
    assert_same(known["bits_per_byte"], bits / len("the cat\n"))


@pytest.mark.slow
def test_held_out_subwords_have_the_bits_per_byte_of_their_text(trained_lm):
    run = trained_lm("gate_cnn", "subword")
    valid, lines = run.metrics["valid"], make_lines()
    counts = np.cumsum([result["tokens"] for result in run.score(lines[::-1])])
    tail = lines[-1 - counts.tolist().index(valid["count"]) :]
    assert_same(run.evaluate(tail)["bits_per_byte"], valid["bits_per_byte"])


def test_an_unknown_word_pays_for_each_byte_of_its_spelling(trained_lm):
    run = trained_lm("gate_cnn")
    words = json.loads((run.run_dir / "vocabulary.json").read_text())
    # No word has such a byte, so each has one count among those of all bytes and ends.
    each = math.log2(sum(len(word.encode()) + 1 for word in words) + 256)
    short, long = run.score(["~", "~~~"])
    assert_same(short["log_probability"], long["log_probability"])
    assert_same(4 * long["bits_per_byte"] - 2 * short["bits_per_byte"], 2 * each)


@each_kind
def test_evaluate_gives_the_bits_that_score_does_also_from_the_export(trained_lm, form):
    run, text = trained_lm("gate_cnn", *form), "\r\n".join(MIXED)
    Path("test.txt").write_bytes(text.encode() + b"\n")
    expected = run.score([text])[0]
    for model in (run, tfgcnn.load(run.run_dir / "export")):
        metrics = model.evaluate("test.txt")
        least = 0.9 * metrics["bits_per_byte_without_cache"]
        assert_same(max(metrics["bits_per_byte"], least), expected["bits_per_byte"])
        assert_same(metrics["unknown_rate"], expected["unknown"] / expected["tokens"])


@pytest.mark.parametrize("padding", "\0\u200b\xad\ufeff\ufe0f", ids=ascii)
def test_filter_is_not_fooled_by_invisible_padding(trained_lm, padding):
    assert trained_lm("gate_cnn").filter([*MIXED[:-1], "qzx" + padding * 500]) == LIKE


@pytest.mark.parametrize(
    "form", slow_but([()], [(), ("word",), ("subword",), ("char", "line")]), ids=str
)
def test_padding_leaves_bits_per_byte_as_it_is(trained_lm, form):
    run, words = trained_lm("gate_cnn", *form), ["the", "qzx", "purrs"]
    spaces = [" ", "\t", "\xa0", "\u3000", "\u2800", " \u200b"]
    invisible = ["\0", "\u200b", "\u200d", "\xad", "\ufeff", "\ufe0f", "\u3164", "\U000e0020"]
    text = " ".join(words)
    padded = [(mark * 9).join(words) for mark in spaces] + [mark.join(text) for mark in invisible]
    for mark in [*spaces, *invisible, "\n"]:
        padded += [mark + text, text + mark * 40]
    for model in (run, tfgcnn.load(run.run_dir / "export")):
        found = [result["bits_per_byte"] for result in model.score([text, *padded])]
        assert_same(found[1:], np.full(len(padded), found[0]))


@pytest.mark.parametrize(
    ("line", "kind", "expected"),
    [
        ("电 影 很 好 a b\n", "word", "电影很好 a b\n"),
        (" a \r b \r\n\r\n c\r\r\n", "char", "a b\r\nc\r\n"),
        ("می\u200c\u200cروم\n", "subword", "می\u200cروم\n"),
        (" \u200b\n\n", "subword", "\n"),
    ],
)
def test_line_ends_and_the_joiners_of_a_word_are_no_padding(line, kind, expected):
    assert unpadded([line], kind).numpy()[0].decode() == expected


def test_an_export_measures_a_corpus_with_its_padding_as_its_run_does(trained_lm):
    run = trained_lm("gate_cnn")
    Path("test.txt").write_text("  the cat   purrs .\n\n\nqzx \n")
    both = (model.evaluate("test.txt") for model in (run, tfgcnn.load(run.run_dir / "export")))
    assert_same(*(metrics["bits_per_byte"] for metrics in both))


def test_blank_lines_are_neither_kept_nor_counted(cli, trained_lm):
    run, blanks = trained_lm("gate_cnn"), ["", " \t", "\u200b"]
    lines = [line for text in MIXED for line in (text, *blanks)]
    assert run.filter(lines) == LIKE and run.filter(lines, keep=1) == MIXED
    assert run.filter(blanks) == []
    done = cli("filter", f"--run_dir={run.run_dir}", stdin="\n".join(lines).encode())
    assert done.out.splitlines() == LIKE
    assert "Left out 24 blank lines" in done.err and "Kept 4 of 8 lines" in done.err
    assert cli("filter", f"--run_dir={run.run_dir}", stdin=b"\n\n")[:2] == (0, "")


def test_filter_names_a_full_temporary_folder(cli, trained_lm, monkeypatch):
    run_dir = trained_lm("gate_cnn").run_dir
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    done = cli("filter", f"--run_dir={run_dir}", stdin=b"a line\n")
    assert done.status == 1 and "TMPDIR" in done.err


def test_filter_keeps_the_likeliest_lines_in_order_and_says_what_it_dropped(cli, trained_lm):
    run, padded = trained_lm("gate_cnn"), [*MIXED[:-1], "qzx" + " " * 500]
    assert run.filter(padded) == LIKE and run.filter([]) == [] and run.filter(["a"]) == ["a"]
    done = cli("filter", f"--run_dir={run.run_dir}", stdin="\r\n".join(padded).encode())
    assert done.out.splitlines() == LIKE
    assert "Kept 4 of 8 lines" in done.err and "line 4: 电影很好看" in done.err
    assert cli("filter", f"--run_dir={run.run_dir}", stdin=b"").status == 0


def test_filter_keeps_a_tables_rows_across_blocks(cli, trained_lm, monkeypatch):
    monkeypatch.setattr("tfgcnn.data.unlabelled._BLOCK_RECORDS", 3)
    write_csv(Path("in.csv"), [(n, line) for n, line in enumerate(MIXED)], ("id", "text"))
    command = "filter", f"--run_dir={trained_lm('gate_cnn').run_dir}", "--input=in.csv"
    rows = list(map(json.loads, cli(*command, "--json").out.splitlines()))
    assert [(x["id"], x["text"]) for x in rows] == list(zip("0246", LIKE, strict=True))
    cli(*command, "--keep=0.25", "--output=out.csv")
    header, *kept = Path("out.csv").read_text("utf-8-sig").splitlines()
    assert header == "id,text,bits_per_byte" and len(kept) == 2


@pytest.mark.slow
def test_a_baseline_ranks_by_the_difference(cli, trained_lm):
    run, baseline = trained_lm("gate_cnn", "subword"), trained_lm("gate_cnn")
    ours, theirs = ([x["bits_per_byte"] for x in own.score(MIXED)] for own in (run, baseline))
    expected = [MIXED[n] for n in sorted(np.argsort(np.subtract(ours, theirs))[:4])]
    assert run.filter(MIXED, baseline=baseline.run_dir) == expected != run.filter(MIXED)
    flags = f"--run_dir={run.run_dir}", f"--baseline={baseline.run_dir}"
    assert cli("filter", *flags, stdin="\n".join(MIXED).encode()).out.splitlines() == expected


@pytest.mark.slow
def test_what_cannot_filter_is_refused(run, trained_lm):
    lm, old = trained_lm("gate_cnn"), ROOT / "tests/stored_runs/format-1/lm/run/export"
    for call, message in [
        (lambda: run.filter(["a"], baseline=lm), "baseline applies only to a language model"),
        (lambda: lm.filter(["a"], baseline=run), "baseline needs a run trained with task=lm"),
        (lambda: lm.filter(["a"], threshold=0.5), "threshold does not apply to task=lm"),
        (lambda: lm.filter(["a"], keep_labels="a"), "keep_labels does not apply to task=lm"),
        (lambda: lm.filter(["a"], keep=50), "keep=50 is not valid"),
        (lambda: tfgcnn.load(old).filter(["a"]), "Export its run again"),
        (lambda: tfgcnn.train([("a", "b")], tokens="subword"), "is for task=lm and task=seq2seq"),
    ]:
        with pytest.raises(tfgcnn.UserError, match=message):
            call()
