"""The language models' commands."""

import gzip
import json
import sys
from pathlib import Path

import pytest

from tests.helpers import TINY_LM, as_flags, make_lines


@pytest.fixture
def lm(trained_lm):
    return trained_lm("gate_cnn")


@pytest.mark.slow
def test_train_on_shards_then_evaluate_and_resume(cli):
    for number in range(2):
        text = "\n".join(make_lines(30, seed=number))
        Path(f"part{number}.gz").write_bytes(gzip.compress(text.encode()))
    flags = as_flags({**TINY_LM, "tokens": "word", "train_data": "part*.gz", "max_steps": 3})
    status, out, err = cli(*flags, "--test_data=part1.gz", "--run_dir=run")
    assert status == 0, err
    assert "tokens/s" in out
    assert " generate --run_dir=run" in out
    measured = cli("evaluate", "--run_dir=run", "--test_data=part1.gz", "--seq_len=9").out
    assert "% unknown" in measured
    assert measured in out
    assert json.loads(cli("--resume", "--run_dir=run", "--max_steps=5", "--json").out)["test"]
    Path("part0.gz").unlink()
    assert "has changed" in cli("--resume", "--run_dir=run", "--max_steps=9").err


def test_score_gives_one_result_for_each_line(cli, lm):
    expected = lm.score(["the cat purrs .", "", "=1+1"])
    command, lines = ("score", f"--run_dir={lm.run_dir}"), b"the cat purrs .\r\n\n=1+1"
    results = map(json.loads, cli(*command, "--json", stdin=lines).out.splitlines())
    assert list(results) == [pytest.approx(one) for one in expected]
    plain = cli(*command, stdin=lines).out.splitlines()
    for line, one in zip(plain, expected, strict=True):
        fields = [one[name] for name in ("log_probability", "tokens", "bits_per_byte")]
        assert list(map(float, line.split("\t"))) == pytest.approx(fields, abs=1e-4)
    cli(*command, "--output=out.csv", stdin=lines)
    header, *_, last = Path("out.csv").read_text("utf-8-sig").splitlines()
    assert header == "text,log_probability,tokens,unknown,bits_per_byte"
    text, *figures = last.split(",")
    assert (text, *map(float, figures)) == pytest.approx(("'=1+1", *expected[2].values()))


@pytest.mark.slow
def test_a_character_model_scores_a_carriage_return(cli, trained_lm):
    folder = trained_lm("gate_cnn", "char", "line").run_dir
    out = cli("score", f"--run_dir={folder}", stdin=b"ab\r\nab\n").out
    assert [line.split()[1] for line in out.splitlines()] == ["4", "3"]


@pytest.mark.parametrize("prompt", ["", "the cat", "--the"])
def test_generate_prints_the_prompt_and_its_continuation(cli, lm, prompt):
    command = ["generate", f"--run_dir={lm.run_dir}", f"--prompt={prompt}", "--seed=2"]
    output = lm.generate(prompt, seed=2, sample_top_k=3)
    assert cli(*command, "--sample_top_k=3").out == f"{prompt}{output}\n"
    answer = json.loads(cli(*command, "--sample_top_k=3", "--json").out)
    assert answer == {"output": output}


def test_a_terminal_is_sent_no_control_character(cli, lm, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = cli("generate", f"--run_dir={lm.run_dir}", "--prompt=\x1b[2J\n", "--max_new_tokens=0").out
    assert out == "\\x1b[2J\n\n"


def test_a_command_for_the_other_task_names_the_right_one(cli, lm, run):
    assert "Use score or filter or generate" in cli("predict", f"--run_dir={lm.run_dir}").err
    for command in ("score", "generate"):
        assert "Use predict" in cli(command, f"--run_dir={run.run_dir}").err
