import json

import numpy as np
import pytest

from flags.definitions import COMMANDS
from flags.help import explain, spelled
from tests.helpers import ROOT
from tfgcnn import UserError
from tfgcnn.settings.catalog import MODELS, TARGETS, TASKS
from tfgcnn.settings.config import FLAGS, OPTIONS, from_flat, from_stored, resolve
from tfgcnn.settings.options import AS_DEFAULT
from tfgcnn.settings.presets import PRESETS


def test_typed_flags_beat_a_preset_and_a_preset_beats_the_defaults():
    config = resolve({"preset": "kim2014", "num_filters": np.int64(7)})
    assert (config.model.num_filters, config.model.embedding_dim) == (7, 300)
    assert config.text.max_length == 2048
    assert from_flat(config.flat()) == config


def test_kim2014_is_the_papers_recipe():
    expected = {
        "model": "text_cnn",
        "embedding_dim": 300,
        "filter_sizes": (3, 4, 5),
        "num_filters": 100,
        "dropout": 0.5,
        "max_norm": 3,
        "optimizer": "adadelta",
        "learning_rate": 1,
        "batch_size": 50,
        "sparse_updates": False,
    }
    assert expected.items() <= resolve({"preset": "kim2014"}).flat().items()


def test_a_models_defaults_beat_its_tasks_and_a_preset_beats_both():
    layers = [{}, {"task": "lm"}, {"task": "lm", "model": "lstm"}, {"preset": "dauphin2017"}]
    assert [resolve(flags).model.num_layers for flags in layers] == [1, 4, 2, 8]


def test_pairs_get_the_larger_network():
    single, pairs = resolve({}), resolve({"pair_column": "b"})
    assert (single.model.filter_sizes, single.training.peak_learning_rate) == ((3,), 0.01)
    assert (pairs.model.filter_sizes, pairs.training.peak_learning_rate) == ((1, 2, 3), 0.005)
    assert resolve({"pair_column": "b", "preset": "kim2014"}).model.filter_sizes == (3, 4, 5)


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        (
            "dauphin2017",
            {"normalisation": "weight", "optimizer": "nesterov", "momentum": 0.99}
            | {"learning_rate": 1, "clip_norm": 0.1, "num_layers": 8, "sparse_updates": False},
        ),
        (
            "billion_word_small",
            {"vocab_size": 2000, "seq_len": 21, "embedding_dim": 200, "num_layers": 10}
            | {"filter_sizes": (5,), "num_filters": 64, "residual_every": 5, "batch_size": 1024}
            | {"optimizer": "adadelta", "valid_fraction": 0.2},
        ),
    ],
)
def test_language_model_presets_keep_their_recipes(preset, expected):
    assert expected.items() <= resolve({"preset": preset}).flat().items()


def test_textcnn_is_another_name_for_text_cnn():
    assert resolve({"model": "TextCNN"}) == resolve({"model": "text_cnn"})


@pytest.mark.parametrize(
    "flags",
    [
        {"epochs": 1.5},
        {"epochs": True},
        {"filter_sizes": []},
        {"sparse_updates": "no"},
        {"epoch": 1},
    ],
)
def test_bad_python_values_are_refused_by_name(flags):
    with pytest.raises(UserError, match=f"--{next(iter(flags))}"):
        resolve(flags)


def test_the_docs_give_every_flag_as_help_does_and_every_preset():
    page = (ROOT / "docs/flags.md").read_text()
    rows = {
        f"| `{spelled(name, flag)}` | {explain(flag)} |": name
        for command in COMMANDS.values()
        for name, flag in command.flags.items()
    }
    listed = [line for line in page.splitlines() if line.startswith("| `--")]
    assert {rows[line] for line in listed} == set(rows.values())
    assert all(f"`{preset}`" in page for preset in PRESETS)


def test_a_flag_added_since_the_first_release_says_what_older_runs_had():
    released = json.loads((ROOT / "tests/release/0.1.0.json").read_text())["bare_record"]
    assert {name for name in OPTIONS if OPTIONS[name].if_missing is AS_DEFAULT} <= released.keys()


def test_editing_a_preset_does_not_change_a_stored_run(monkeypatch):
    before = from_stored({"preset": "plain"})
    monkeypatch.setitem(PRESETS, "plain", {"subwords": True, "refit": True})
    assert from_stored({"preset": "plain"}) == before
    assert not (before.model.subwords or before.training.refit)


def test_each_declaration_names_only_commands_tasks_and_models_that_exist():
    for name, flag in FLAGS.items():
        commands = [*flag.commands, *(one for some in flag.variants for one in some)]
        assert len(commands) == len(COMMANDS.keys() & set(commands)), name
        assert set(flag.tasks) <= TASKS.keys() and set(flag.models) <= MODELS.keys(), name
        types = {target.type for target in TARGETS.values()} | {TASKS["encoder"].target_type}
        assert set(flag.target_types) <= types, name
