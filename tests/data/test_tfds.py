"""Against real data sets of tensorflow-datasets, made here."""

import json
import socket
import subprocess

import numpy as np
import pytest
import tensorflow_datasets as tfds

import tfgcnn
from tests.helpers import CUES, MAIN, TINY, as_flags, make_rows, read_pairs, train_tiny_lm
from tests.jobs import assert_same_metrics
from tfgcnn.data.formats.tfds import with_split
from tfgcnn.data.loading import scan_rows, scan_splits
from tfgcnn.settings.config import resolve
from tfgcnn.settings.data_flags import DataConfig

NAMES = list(CUES)[::-1]


class TinyReviews(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="open"), tfds.core.BuilderConfig(name="blind"))

    def _info(self):
        features = {
            "said": tfds.features.Text(),
            "origin": tfds.features.Text(),
            "verdict": tfds.features.ClassLabel(names=NAMES),
            "vector": tfds.features.Tensor(shape=(None,), dtype=np.float32),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("said", "verdict"),
        )

    def _split_generators(self, manager):
        sizes = {"train": 150, "validation": 21, "test": 12}
        return {split: self._generate_examples(split, size) for split, size in sizes.items()}

    def _generate_examples(self, split, size):
        hidden = split == "test" and self.builder_config.name == "blind"
        for number, (text, label) in enumerate(make_rows(size)):
            example = {"said": text, "origin": "a source", "vector": [0.0] * number}
            yield number, {**example, "verdict": -1 if hidden else label}


class FarAway(TinyReviews):
    url_infos = None

    def _split_generators(self, manager):
        manager.download(list(self.url_infos))


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("tfds")


def test_features_and_label_names_come_from_the_description(data_dir):
    assert sorted(read_pairs("tfds:tiny_reviews", data_dir=data_dir)) == sorted(make_rows())
    assert len(read_pairs("tfds:tiny_reviews/open:1.0.0:train[:10%]", data_dir=data_dir)) == 15
    other = read_pairs("tfds:tiny_reviews:test", data_dir=data_dir, text_column="origin")
    assert {text for text, _ in other} == {"a source"}


def stored(name, features, splits, keys=None):
    """Prepares a data set in the working folder. `splits` has a list of examples for each."""

    class Made(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=keys)

        def _split_generators(self, manager):
            return {split: self._generate_examples(rows) for split, rows in splits.items()}

        def _generate_examples(self, rows):
            yield from enumerate(rows)

    Made.name = name
    Made(data_dir=".").download_and_prepare()
    return f"tfds:{name}"


def read_as(target_type, path, **flags):
    data = scan_rows(path, "train", DataConfig(data_dir=".", **flags), target_type=target_type)
    return sorted((row.text, row.label) for row in data.rows())


def test_a_translation_goes_the_way_of_its_supervised_keys():
    features, rows = tfds.features.Translation(["pt", "en"]), [{"pt": "o gato", "en": "the cat"}]
    path = stored("two_languages", features, {"train": rows}, ("pt", "en"))
    assert read_as("sequence", path) == [("o gato", "the cat")]
    assert read_as("sequence", path, text_column="en", label_column="pt") == [("the cat", "o gato")]


def test_each_language_of_a_feature_is_a_column():
    features = {
        "title": tfds.features.Translation(["de", "en"]),
        "talk": tfds.features.TranslationVariableLanguages(["de", "en", "fr"]),
        "vector": tfds.features.Tensor(shape=(1,), dtype=np.int32),
    }
    talks = [{"de": "ja", "en": "yes", "fr": "oui"}, {"fr": "non", "en": "no"}, {"en": "so"}]
    rows = [{"title": {"de": "Tag", "en": "day"}, "talk": talk, "vector": [0]} for talk in talks]
    path = stored("many_languages", tfds.features.FeaturesDict(features), {"train": rows})
    found = read_as("sequence", path, text_column="title.de,talk.en", label_column="talk.fr")
    assert found == [("Tag no", "non"), ("Tag yes", "oui")]


def scored(name, keys=None, **splits):
    features = {"text": tfds.features.Text(), "score": np.int32, "warmth": np.float32}
    examples = {
        split: [{"text": f"text {n}", "score": 7, "warmth": one} for n, one in enumerate(values)]
        for split, values in splits.items()
    }
    return stored(name, tfds.features.FeaturesDict(features), examples, keys)


def test_minus_one_is_hidden_only_where_it_fills_a_split():
    splits = {"train": [2, -3], "dev": [-1, -1, -1, 0.5], "test": [-1, -1]}
    path = scored("warmth", ("text", "warmth"), **splits)

    def numbers(split):
        return sorted(float(label) for _, label in read_as("number", f"{path}:{split}"))

    assert numbers("train") == numbers("train+test") == [-3, 2]
    assert numbers("dev") == [-1, -1, -1, 0.5]
    assert sorted(numbers("dev[:2]") + numbers("dev[2:]")) == numbers("dev")
    config = resolve({"train_data": path, "data_dir": ".", "target": "number"})
    assert list(scan_splits(config, {})) == ["train", "valid"]


@pytest.mark.parametrize(
    ("names", "valid", "test"),
    [
        (
            "validation_mismatched validation_matched test_matched",
            "validation_matched",
            "test_matched",
        ),
        ("val test test_hard", "val", "test"),
        ("dev_r1 test_a test_b", "dev_r1", None),
    ],
)
def test_a_split_is_known_by_its_usual_names(names, valid, test):
    path = scored(f"with_{valid}", **{name: [1] for name in names.split()})
    assert with_split(path, "valid", ".") == f"{path}:{valid}"
    assert with_split(path, "test", ".") == (test and f"{path}:{test}")


@pytest.mark.slow
def test_training_takes_the_standard_splits_and_the_run_remembers_the_folder(cli, data_dir):
    flags = {**TINY, "max_steps": 2, "data_dir": data_dir, "run_dir": "run"}
    status, out, err = cli("--train_data=tfds:tiny_reviews/open", "--json", *as_flags(flags))
    assert status == 0, err
    metrics = json.loads(out)
    assert (metrics["valid"]["count"], metrics["test"]["count"]) == (21, 12)
    assert_same_metrics(tfgcnn.load("run").evaluate("tfds:tiny_reviews"), metrics["test"])
    assert (
        len(cli("predict", "--run_dir=run", "--input=tfds:tiny_reviews/blind").out.splitlines())
        == 12
    )
    assert cli("--resume", "--run_dir=run", "--max_steps=3").status == 0


@pytest.mark.slow
def test_a_new_process_reads_a_prepared_set_on_replicas_without_its_unlabelled_split(data_dir):
    TinyReviews(data_dir=data_dir, config="blind").download_and_prepare()
    flags = {**TINY, "max_steps": 2, "data_dir": data_dir, "replicas": 2}
    command = [*MAIN, "--train_data=tfds:tiny_reviews/blind", "--json", *as_flags(flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["test"] is None
    assert "tfds:tiny_reviews/blind:test has no labels" in done.stderr


@pytest.mark.slow
def test_a_language_model_reads_the_texts_as_lines(data_dir):
    run = train_tiny_lm("run", "tfds:tiny_reviews/blind", data_dir=data_dir)
    assert run.metrics["test"]["count"] == sum(len(text.split()) + 1 for text, _ in make_rows(12))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tiny_reviewz", "no data set 'tiny_reviewz'. Did you mean tfds:tiny_reviews?"),
        ("tiny_reviews/absent", "Cannot open tfds:tiny_reviews/absent"),
        ("tiny_reviews:absent", "one of train, validation, test"),
        ("tiny_reviews/blind:test", "no row with both a text and a label"),
        ("far_away", "Cannot download tfds:far_away"),
    ],
)
def test_a_fault_is_one_short_message(cli, data_dir, monkeypatch, name, message):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/data"
        monkeypatch.setattr(FarAway, "url_infos", {url: tfds.download.checksums.UrlInfo(1, "", "")})
        status, out, err = cli("inspect", f"--train_data=tfds:{name}", f"--data_dir={data_dir}")
    assert (status, out) == (1, "")
    assert message in err.splitlines()[-1]
    assert len(err.splitlines()[-1]) < 400
