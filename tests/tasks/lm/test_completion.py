"""Finishing a word or a line."""

import json

import pytest

import tfgcnn
from tests.helpers import slow_but


@pytest.mark.parametrize("form", slow_but([()], [(), ("subword",)]), ids=str)
def test_a_partial_word_is_finished_in_the_export_too(trained_lm, form):
    run = trained_lm("gate_cnn", *form)
    for model in (run, tfgcnn.load(run.run_dir / "export")):
        assert model.generate("the cat pu", max_new_tokens=1, temperature=0) == "rrs"
        assert model.generate("the cat", max_new_tokens=1, temperature=0) == " purrs"
        assert model.generate("the cat ", max_new_tokens=1, temperature=0) == "purrs"


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["", "the\n", "qzxwv", "电影", "a\r", "x" * 70, "\ud800"])
def test_subwords_continue_any_prompt_with_whole_characters(trained_lm, prompt):
    run, settings = trained_lm("gate_cnn", "subword"), {"max_new_tokens": 20, "temperature": 30}
    output = run.generate(prompt, **settings)
    assert output and "\ufffd" not in output
    if not prompt.isascii():
        assert tfgcnn.load(run.run_dir / "export").generate(prompt, **settings) == output


def test_samples_take_the_next_seeds_and_can_stop_at_the_lines_end(cli, trained_lm):
    run = trained_lm("gate_cnn")
    whole = [run.generate("the", seed=seed) for seed in (5, 6, 7)]
    lines = [text.partition("\n")[0] for text in whole]
    assert run.generate("the", seed=5, samples=3) == whole and all("\n" in x for x in whole)
    command = "generate", f"--run_dir={run.run_dir}", "--prompt=the", "--seed=5", "--samples=3"
    assert cli(*command, "--stop_at_line_end").out.splitlines() == ["the" + x for x in lines]
    answer = json.loads(cli(*command, "--stop_at_line_end", "--json").out)
    assert answer == {"output": lines[0], "outputs": lines}
    assert len(run.generate(seed=2**31 - 1, samples=2, max_new_tokens=1)) == 2
