"""--init_from=auto, and the encoder that the package has."""

import logging
import zlib
from pathlib import Path

import pytest

import tfgcnn
from tests import jobs
from tests.helpers import ODD_TEXTS, assert_identical_arrays, fit, last_checkpoint, slow_but
from tfgcnn.api import driver
from tfgcnn.api.request import Request
from tfgcnn.runs.encoder_file import ENGLISH

FRAMES = ["the meal was {}", "what a {} day", "it felt {}", "a {} book", "they were {} to us"]
KNOWN = {
    "good": ["wonderful", "excellent", "lovely", "great", "delightful", "superb"],
    "bad": ["terrible", "awful", "horrible", "nasty", "poor", "miserable"],
}
UNSEEN = {
    "good": ["splendid", "fantastic", "marvellous", "terrific"],
    "bad": ["dreadful", "atrocious", "lousy", "appalling"],
}
OTHER_LANGUAGES = {
    "German": ["Das Essen war leider kalt und viel zu teuer", "Wir kommen sehr gerne wieder"],
    "French": ["Le service était lent et la salle trop bruyante", "Nous reviendrons avec plaisir"],
    "Spanish": ["La comida llegó fría y nadie nos atendió", "Volveremos pronto con los niños"],
    "Chinese": ["这家店的菜又贵又难吃 ok", "我们下次还会再来"],
}


def rows_of(words):
    return [(x.format(word), label) for label in words for word in words[label] for x in FRAMES]


def chosen(rows=None, **flags):
    with driver.reading(Request.of(train_data=rows or rows_of(KNOWN), **flags)) as data:
        return data.plan.config.model


def test_the_encoder_is_small_and_stays_as_it_is():
    """Stored runs resume from it, so a better one must come beside it."""
    assert zlib.crc32(ENGLISH.read_bytes()) == 2497418714
    assert ENGLISH.stat().st_size <= 6_000_000


def test_the_default_knows_words_that_no_row_has_and_learns_those_that_it_lacks(caplog):
    made_up = rows_of({"good": ["zqxvk"], "bad": ["kvxqz"]})
    with caplog.at_level(logging.INFO, "tfgcnn"):
        run = tfgcnn.train(rows_of(KNOWN) + made_up, run_dir="run")
    assert "Starting from the English encoder." in caplog.text
    assert run.evaluate(rows_of(UNSEEN))["accuracy"] >= 0.9
    assert run.evaluate(made_up)["accuracy_alone"]["network"] == 1
    path, texts = run.export(format="onnx"), [*ODD_TEXTS, "unsplendidly dreadfuller"]
    jobs.assert_same_results(tfgcnn.load(path).predict(texts), run.predict(texts))
    assert path.stat().st_size < 11_000_000  # The vectors stay int8.
    assert "english_encoder" not in Path("run/run.json").read_text()


@pytest.mark.parametrize(
    "flags",
    [{}, {"init_from": "auto"}, {"model": "gate_cnn"}, {"epochs": 9}, {"linear_path": False}],
)
def test_flags_that_fit_the_encoder_start_from_it(flags):
    assert chosen(**flags).pretrained


@pytest.mark.parametrize(
    "flags",
    [
        *({"init_from": "none"}, {"preset": "plain"}, {"model": "lstm"}, {"tokens": "char"}),
        *({"embedding_dim": 48}, {"filter_sizes": "2,3"}, {"num_layers": 2}),
    ],
)
def test_flags_that_ask_for_another_model_start_from_nothing(flags):
    model = chosen(**flags)
    assert not model.pretrained and model.earlier_run is None


@pytest.mark.parametrize("language", OTHER_LANGUAGES)
def test_another_language_starts_from_nothing(language, caplog):
    with caplog.at_level(logging.INFO, "tfgcnn"):
        model = chosen(list(zip(OTHER_LANGUAGES[language], "ab", strict=True)))
    assert not model.pretrained and model.embedding_dim == 32
    assert "Starting from nothing: the English encoder knows only" in caplog.text


def test_a_run_folder_may_be_called_auto():
    with pytest.raises(tfgcnn.UserError, match=r"\./auto holds no run"):
        chosen(init_from=Path("auto"))


@pytest.mark.parametrize("job", slow_but([], ["pairs", "multi_label", "soft", "number"]))
def test_every_job_starts_from_it_and_exports(job):
    make, flags = jobs.JOBS[job]
    asked = {name: flags[name] for name in ("target", "pair_column") if name in flags}
    run = tfgcnn.train(make(), run_dir="run", max_steps=20, **asked)
    assert "embedding.pieces" in last_checkpoint("run").arrays
    texts, file = jobs.inputs_for(job, ODD_TEXTS), tfgcnn.load(run.export(format="onnx"))
    jobs.assert_same_results(
        file.predict(texts), run.predict(texts), scale=1e4 ** (job == "number")
    )
    assert run.embed(texts).shape[0] == len(texts)


@pytest.mark.slow
def test_it_resumes_exactly_and_hands_on_to_a_later_run():
    rows, flags = rows_of(KNOWN), {"decay": "none", "warmup_steps": 0, "valid_fraction": 0}
    fit(rows, run_dir="whole", max_steps=8, **flags)
    fit(rows, run_dir="parts", max_steps=4, **flags)
    with pytest.raises(tfgcnn.UserError, match="init_from from auto to none"):
        fit(rows, run_dir="parts", resume=True, init_from="none")
    tfgcnn.train(rows, run_dir="parts", resume=True, max_steps=8, init_from="auto")
    assert_identical_arrays(last_checkpoint("parts").arrays, last_checkpoint("whole").arrays)
    later = tfgcnn.train(rows[::2], run_dir="later", init_from="parts")
    assert later.evaluate(rows_of(UNSEEN))["accuracy"] >= 0.9
