import json
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

from tests.helpers import make_rows, train_tiny

pytestmark = pytest.mark.slow
HOSTILE = "<b>*so*|[so](x)"


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A run, and a function that asks a real TensorBoard about it until there is an answer."""
    rows = [(text, label.replace("so-so", HOSTILE)) for text, label in make_rows()]
    run = train_tiny(tmp_path_factory.mktemp("watched"), rows, calibrate=False)
    command = [sys.executable, "-m", "tensorboard.main", "--host=127.0.0.1", "--port=0"]
    command += [f"--logdir={run.run_dir / 'tensorboard'}", "--load_fast=false"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(match[0] for match in found if match)

            def ask(route):
                for _ in range(120):
                    try:
                        with direct.open(f"{address}/data/plugin/{route}", timeout=30) as reply:
                            if answer := json.load(reply):
                                return answer
                    except urllib.error.HTTPError:
                        pass  # Still loading.
                    time.sleep(0.5)
                pytest.fail(f"TensorBoard never answered {route}")

            yield run, ask
        finally:
            server.kill()


def test_scalars_are_read_back(watched):
    run, ask = watched

    def series(tag):
        return {step: value for _, step, value in ask(f"scalars/scalars?run=.&tag={tag}")}

    best_step = run.metrics["train"]["best_step"]
    for name in ("loss", "accuracy", "macro_f1"):
        assert series(f"valid/{name}")[best_step] == pytest.approx(run.metrics["valid"][name])
    assert series("train/learning_rate") == pytest.approx({9: 0.03 * 10 / 18, 18: 0.03 / 18})
    for name in ("loss", "accuracy", "gradient_norm", "parameter_norm", "examples_per_second"):
        values = series(f"train/{name}")
        assert list(values) == [9, 18]
        assert min(values.values()) > 0


def test_histograms_hyperparameters_and_the_projector_are_served(watched):
    run, ask = watched
    assert len(ask("histograms/histograms?run=.&tag=weights/embedding.table")) == 2
    names = {info["name"] for info in ask("hparams/experiment?request={}")["hparamInfos"]}
    assert {"model", "filter_sizes", "learning_rate"} <= names
    words = json.loads((run.run_dir / "vocabulary.json").read_text())
    assert ask("projector/info?run=.")["embeddings"][0]["tensorShape"] == [len(words), 12]


def test_the_confusion_matrix_shows_labels_as_text(watched):
    run, ask = watched
    table = ask("text/text?run=.&tag=valid/confusion_matrix")[-1]["text"]
    assert sum(map(int, re.findall(r"<p>(\d+)</p>", table))) == run.metrics["valid"]["count"]
    assert not re.search("<b>|<em>|<a ", table)
    assert ask("images/images?run=.&tag=valid/confusion_matrix_picture")
