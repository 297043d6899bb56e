from pathlib import Path

import huggingface_hub
import pytest

import tfgcnn
from tests.teacher.helpers import write_lines
from tfgcnn.data.labels.descriptions import scan_label_names
from tfgcnn.teacher import hub, inputs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "lm"}, "does not apply to task=lm"),
        ({"task": "seq2seq"}, "does not apply to task=seq2seq"),
        ({"target": "soft"}, "does not apply to target=soft"),
        ({"pair_column": "other"}, "does not apply to pairs"),
        ({"target": "number", "label_names": ["a", "b"]}, "does not apply to target=number"),
        ({"train_data": None}, "Give train_data or label_names"),
        ({"train_data": None, "unlabelled_data": None, "label_names": ["a"]}, "with no texts"),
        ({"train_data": None, "label_names": ["a", "b"], "folds": 2}, "folds with no labelled"),
        ({"train_data": None, "label_names": ["a", "b"], "tune_teacher": True}, "no labelled rows"),
        ({"train_data": None, "label_names": ["hot"]}, "only one label"),
        ({"label_names": ["up", "down"]}, "Use the same names in both"),
        ({"label_names": ["hot", ": icy"]}, "row 2 has no label"),
        ({"label_names": ["hot: a", "HOT: b"]}, "row 2: 'HOT' is already the label of row 1"),
        ({"label_names": ["label,description", "hot"]}, "row 1: 'label,description' does not look"),
        ({"label_names": ["cold", "hot\twarm days"]}, "row 2: 'hot\\twarm days' does not look"),
        ({"label_names": ['"hot: warm, dry"']}, "does not look like a label"),
        ({"label_names": ["hot", None]}, "row 2 has no label"),
        ({"label_names": "data/few.csv"}, "few.csv is a table"),
        (
            {"tokens": "whitespace", "train_data": [("Hot", "hot"), ("icy", "cold")]},
            "no capital letters",
        ),
        ({"label_names": [" "]}, "has no labels"),
        ({"unlabelled_data": []}, "has no texts"),
        ({"unlabelled_data": "empty.txt"}, "empty.txt has no texts"),
        ({"unlabelled_data": "blank.txt"}, "blank.txt has no texts"),
        ({"unlabelled_data": [("a", "b")]}, "row 1: found"),
        ({"unlabelled_data": "data/test.csv"}, "Every text of data/test.csv is also in the test"),
        ({"teacher": "all-MiniLM-L6-v2"}, "is not a folder. Give teacher"),
        ({"teacher": "hf:some/model@"}, "Write hf:NAME or hf:NAME@REVISION"),
        ({"teacher": "data"}, "has no model.safetensors"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_run(flags, changes, message):
    write_lines("empty.txt", []), write_lines("blank.txt", ["", "  "])
    with pytest.raises(tfgcnn.UserError) as raised:
        tfgcnn.train(**{**flags, **changes}, run_dir="run")
    assert message in str(raised.value) and not Path("run").exists()


def test_a_missing_extra_is_named(flags, monkeypatch):
    monkeypatch.setattr(hub, "LIBRARIES", ("not_installed",))
    with pytest.raises(
        tfgcnn.UserError, match=r"not_installed.*pip install .*sentence-transformers"
    ):
        tfgcnn.train(**flags)


def test_too_many_labels_are_refused(flags, monkeypatch):
    monkeypatch.setattr(inputs, "MOST_LABELS", 2)
    with pytest.raises(tfgcnn.UserError, match="3 labels, and a teacher takes at most 2"):
        tfgcnn.train(**flags)


def test_a_stranger_s_folder_named_teacher_is_left_alone(flags):
    Path("run/teacher").mkdir(parents=True)
    with pytest.raises(tfgcnn.UserError, match="is not empty"):
        tfgcnn.train(**flags, run_dir="run")


@pytest.mark.parametrize("downloaded", [False, True])
def test_with_no_network_only_an_earlier_download_will_do(flags, monkeypatch, downloaded):
    def offline(name, local_files_only=False, **_):
        if local_files_only and downloaded:
            return flags["teacher"]
        raise FileNotFoundError("Not here") if local_files_only else RuntimeError("No route.\nMore")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    if downloaded:
        assert hub.folder_of("hf:some/model") == flags["teacher"]
    else:
        with pytest.raises(tfgcnn.UserError, match=r"download hf:some/model: No route\. Check"):
            hub.folder_of("hf:some/model")


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (["my card has not arrived", "how do I top up?", "refund please"], True),
        (["meine Karte ist nicht angekommen", "wie lade ich auf?", "bitte erstatten"], False),
        (["我的卡还没到", "怎么充值", "请退款"], False),
    ],
)
def test_the_default_teacher_fits_the_language(texts, english):
    assert ("multilingual" not in hub.default_teacher(texts)) == english


def test_label_names_as_people_write_them():
    Path("names.txt").write_bytes(
        "\ufeffcard_arrival\r\nTopUp : adds money: by card\r\n\r\nDESC:def: a meaning".encode()
    )
    rows = scan_label_names("names.txt", None, known=["DESC:def"]).rows()
    assert [(row.number, row.label, row.text) for row in rows] == [
        (1, "card_arrival", "card arrival"),
        (2, "TopUp", "Top Up: adds money: by card"),
        (4, "DESC:def", "DESC:def: a meaning"),
    ]
