"""Labelling tools' exports, and rows inside one JSON object."""

import json

import pandas as pd
import pytest

from tests.helpers import REVIEWS, read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.loading import scan_rows
from tfgcnn.settings.data_flags import DataConfig

RECORDS = [{"text": text, "label": label} for text, label in REVIEWS]
FRAME = pd.DataFrame(RECORDS)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def several(path):
    data = scan_rows(path, "train", DataConfig(), target_type="multi_label")
    return [list(row.label) for row in data.rows()]


def annotation(*choices, **more):
    value = {"choices": list(choices)}
    return {"result": [{"from_name": "mood", "type": "choices", "value": value}], **more}


def tasks(*annotations):
    return json.dumps(
        [
            {"id": n, "data": {"said": f"text {n}"}, "annotations": x}
            for n, x in enumerate(annotations)
        ]
    )


def test_label_studio():
    good, bad = annotation("good"), annotation("bad")
    cancelled, truth = annotation("bad", was_cancelled=True), annotation("bad", ground_truth=True)
    content = tasks(
        [cancelled, good], [], [cancelled], [good, bad], [good, bad, good], [good, truth]
    )
    expected = [("text 0", "good"), ("text 4", "good"), ("text 5", "bad")]
    assert read_pairs("a.json", content) == expected
    assert read_pairs("a.json", text_column="data.said") == expected
    assert scanned("a.json").warnings == [
        "a.json: skipped 2 rows with no annotation, or only cancelled ones (row 2, 3).",
        "a.json: skipped 1 row whose annotators are evenly split (row 4).",
    ]
    with pytest.raises(UserError, match=r"row 1: .*--target=multi_label"):
        scanned("a.json", tasks([annotation("a", "b")], [], [{"result": []}]))
    assert several("a.json") == [["a", "b"], []]


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_label_studio_in_its_flat_forms(name):
    moods = ["a", "b"] * 600 + [{"choices": ["a", "b"]}]
    rows = [
        {"text": f"a text {n}", "id": n, "mood": x, "annotator": n % 2, "annotation_id": n}
        for n, x in enumerate(moods)
    ]
    rows.append({"text": "not done yet", "id": 0})
    frame = pd.DataFrame(rows).map(lambda x: json.dumps(x) if isinstance(x, dict) else x)
    with pytest.raises(UserError, match="--target=multi_label"):
        scanned(name, json.dumps(rows) if name == "a.json" else frame.to_csv(index=False))
    assert several(name) == [["a"], ["b"]] * 600 + [["a", "b"]]


@pytest.mark.parametrize(
    ("fields", "labels"),
    [
        ([{"label": "X"}] * 4, ["accept", "reject", "accept"]),
        ([{"label": x} for x in "abab"], ["a", "b"]),
        ([{"accept": [x]} for x in "abab"], ["a", "b"]),
    ],
)
def test_prodigy(fields, labels):
    answers = ["accept", "reject", "ignore", "accept"]
    rows = [
        {"text": "some words", "_input_hash": n, "answer": answer, **more}
        for n, (answer, more) in enumerate(zip(answers, fields, strict=True))
    ]
    assert [label for _, label in read_pairs("a.jsonl", lines(rows))] == labels
    assert "1 row marked ignore (row 3)" in " ".join(scanned("a.jsonl").warnings)


def test_spacy():
    cats = [{"a": 1.0}] * 1000 + [{"a": 0.2, "b": 0.8}, {}]
    data = scanned("a.jsonl", lines({"text": "a text", "cats": one} for one in cats))
    assert (data.label_counts, data.skipped) == ({"a": 1000, "b": 1}, 1)
    rows = [[text, {"cats": {"pos": label == "pos"}}] for text, label in REVIEWS]
    assert scanned("a.json", json.dumps(rows)).label_counts == {"not pos": 3, "pos": 3}
    rows = [[text, {"cats": {x: x == label for x in ("neg", "pos")}}] for text, label in REVIEWS]
    assert read_pairs("a.json", json.dumps(rows)) == REVIEWS


def test_doccano():
    scanned("a.csv", "id,text,label,Comments\n1,one text,a#b,\n2,another,C#,\n")
    assert several("a.csv") == [["a", "b"], ["C#"]]
    rows = [{"id": 1, "text": text, "annotations": [{"label": x}]} for text, x in REVIEWS]
    assert read_pairs("a.jsonl", lines(rows)) == REVIEWS


RASA = """version: "3.1"
nlu:
- intent: yes
  examples: |
    - go to [Oslo](city) at [six]{"entity": "time"}
- synonym: Oslo
  examples: |
    - Christiania
- intent: no
  examples:
  - text: |
      never: not [now]
    metadata: {mood: bad}
"""


def test_rasa():
    expected = [("go to Oslo at six", "yes"), ("never: not [now]", "no")]
    assert read_pairs("d/nlu.yml", RASA * 2) == expected * 2
    with pytest.raises(UserError):
        scanned("d/rules.yml", "rules: []\n")
    assert read_pairs("d") == expected * 2
    for content in "nlu:\n- intent: [", "nlu:\n- &a x\n- *a", "nlu:\n " + "[" * 10**5:
        with pytest.raises(UserError, match=r"a.yml, line \d: cannot read its YAML"):
            scanned("a.yml", content)


SHAPES = {
    **{
        x: json.loads(FRAME.to_json(orient=x))
        for x in ("split", "index", "columns", "table", "values")
    },
    "lists": FRAME.to_dict("list"),
    "service": {"message": "all is well", "errors": [], "result": {"items": RECORDS}},
    "beside": {"labels": [{"name": "pos"}, {"name": "neg"}], "data": RECORDS},
    "hugging face": {
        "features": [{"name": "text"}, {"name": "label"}],
        "rows": [{"row_idx": n, "row": row} for n, row in enumerate(RECORDS)],
    },
    "sheet": {"range": "A1:B7", "values": [["text", "label"], *REVIEWS]},
    "rasa": {
        "rasa_nlu_data": {
            "common_examples": [{"text": t, "intent": x, "entities": []} for t, x in REVIEWS],
            "entity_synonyms": [{"value": "a", "synonyms": ["b"]}],
        }
    },
    "by label": {x: [text for text, label in REVIEWS if label == x] for x in ("pos", "neg")},
    "by text": dict(REVIEWS),
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_rows_inside_one_value(shape, indent):
    assert sorted(read_pairs("a.json", json.dumps(SHAPES[shape], indent=indent))) == sorted(REVIEWS)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("value", [RECORDS, {"page": 1, "data": RECORDS}], ids=["array", "page"])
def test_joined_values(value, indent):
    assert read_pairs("a.json", f"\ufeff{json.dumps(value, indent=indent)}\n" * 2) == REVIEWS * 2


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_an_object_with_any_line_ends(end):
    content = json.dumps({"data": RECORDS}, indent=1).replace("\n", end)
    assert read_pairs("a.json", content.encode()) == REVIEWS


def test_what_is_not_json_is_shown():
    with pytest.raises(UserError, match=r"row 1: not valid JSON \(Expecting value at '```json'\)"):
        scanned("a.jsonl", f"```json\n{lines(RECORDS)}```\n")


def test_rows_key():
    content = json.dumps({"all": {"train": RECORDS, "test": RECORDS[:2]}})
    with pytest.raises(UserError, match=r"which list has the rows.*Try --rows_key=all.train"):
        scanned("a.json", content)
    assert read_pairs("a.json", rows_key="all.test") == REVIEWS[:2]
    with pytest.raises(UserError, match="no rows at --rows_key=tst"):
        scanned("a.json", rows_key="tst")


def test_a_record_with_a_list_in_it_is_a_row():
    rows = [{"body": t, "label": x, "spans": [{"text": "a", "label": "b"}]} for t, x in REVIEWS]
    assert read_pairs("a.jsonl", lines(rows)) == REVIEWS
