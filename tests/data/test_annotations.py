"""Exports with several answers for a text, conversations, and advice about columns."""

import json
import shlex

import pandas as pd
import pytest

from tests.helpers import read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.loading import scan_rows
from tfgcnn.data.sources import read_options
from tfgcnn.data.unlabelled import open_texts
from tfgcnn.settings.data_flags import DataConfig

ROWS = [
    (f"the {['kettle', 'lamp', 'chair'][n % 3]} came on day {n}", ("good", "bad")[n % 2])
    for n in range(12)
]
TEXTS = [text for text, _ in ROWS]
OTHER = {"good": "bad", "bad": "good"}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def csv(records):
    return pd.DataFrame(records).sort_index(axis=1).to_csv(index=False)


def labels(path, target_type, remembered=None):
    data = scan_rows(path, "train", DataConfig(), remembered, target_type=target_type)
    return [list(x.label) if isinstance(x.label, dict) else x.label for x in data.rows()]


def texts(path, remembered=None):
    found = []
    with open_texts(path, read_options(DataConfig(), remembered, labelled=False)) as source:
        source.in_blocks(lambda block: found.extend(row.text for row in block))
    return found


def openai(*turns):
    roles = ["system", *["user", "assistant"] * len(turns)]
    return [{"role": x, "content": y} for x, y in zip(roles, ["Judge it.", *turns], strict=False)]


CHATS = {
    "messages": lambda t, x: {"messages": openai(t, x)},
    "few shots": lambda t, x: {"messages": openai("an example", "good", t, x)},
    "parts": lambda t, x: {"messages": openai([{"type": "text", "text": t}], f"{x}\n")},
    "json": lambda t, x: {"messages": openai(t, json.dumps({"why": t, "label": x}))},
    "sharegpt": lambda t, x: {
        "id": t,
        "conversations": [{"from": "human", "value": t}, {"from": "gpt", "value": x}],
    },
    "gemini": lambda t, x: {
        "contents": [{"role": r, "parts": [{"text": y}]} for r, y in (("user", t), ("model", x))]
    },
    "completion": lambda t, x: {"prompt": openai(t), "completion": openai(t, x)[2:]},
    "own label": lambda t, x: {"messages": openai(t), "label": x},
}


@pytest.mark.parametrize("form", [lines, json.dumps])
@pytest.mark.parametrize("shape", CHATS)
def test_conversations(shape, form):
    records = [CHATS[shape](*row) for row in ROWS]
    assert read_pairs("a.json", form(records)) == read_pairs(records) == ROWS
    assert texts("a.json", scanned("a.json").detected.to_remember) == TEXTS


def test_what_a_conversation_cannot_tell():
    records = [{"messages": openai(*row), "category": "shop"} for row in ROWS]
    with pytest.raises(UserError, match=r"'category', 'messages.assistant'. Name one with --label"):
        scanned("a.jsonl", lines(records))
    assert read_pairs("a.jsonl", label_column="messages.assistant") == ROWS
    with pytest.raises(UserError, match="not clear which column has the labels"):
        scanned("a.jsonl", lines({"messages": openai(text, f"I hear {text}")} for text in TEXTS))
    assert labels("a.jsonl", "sequence") == [f"I hear {text}" for text in TEXTS]
    records = [{"messages": openai(*row)} for row in [*ROWS, ["unanswered"]]]
    assert "1 row with no answer (row 13)" in scanned("a.jsonl", lines(records)).warnings[0]


def test_dialogflow():
    with pytest.raises(UserError):
        scanned("agent/agent.json", '{"language": "en"}')
    for label in OTHER:
        pieces = [[{"text": t[:6]}, {"text": t[6:], "alias": "x"}] for t, x in ROWS if x == label]
        content = json.dumps([{"data": data, "isTemplate": False} for data in pieces])
        scanned(f"agent/intents/{label}_usersays_en.json", content)
    assert sorted(read_pairs("agent")) == sorted(ROWS)
    with pytest.raises(UserError, match="Dialogflow"):
        scanned("renamed.json", content)


def annotations(answers, **data):
    return [
        {"text": text, **data, "id": task, "mood": answer, "annotator": n, "annotation_id": n}
        for task, (text, label) in enumerate(ROWS)
        for n, answer in enumerate(answers(label))
    ]


@pytest.mark.parametrize(("name", "form"), [("a.csv", csv), ("a.json", json.dumps)])
def test_label_studios_flat_forms_vote(name, form):
    rows = annotations(lambda x: [OTHER[x], x, x], label="imported")
    assert read_pairs(name, form(rows)) == read_pairs(name, label_column="mood") == ROWS
    assert labels(name, "label", {"label": "label"}) == [label for _, label in ROWS]
    data = scanned(name, form(rows[:-1]))
    assert data.size == 11
    assert "1 row whose annotators are evenly split" in " ".join(data.warnings)
    scanned(name, form(annotations(lambda x: [json.dumps([{"number": len(x)}])])))
    assert labels(name, "number") == [4, 3] * 6


def test_an_imported_label_never_beats_label_studios_answers():
    rows = annotations(lambda x: [x], label="imported")
    assert read_pairs("a.json", json.dumps(rows)) == ROWS
    with pytest.raises(UserError, match=r"'label', 'mood'. Name one with --label_column"):
        scanned("a.csv", csv(rows))
    assert scanned("a.csv", label_column="label").label_counts == {"imported": 12}
    answers = [{"result": [{"from_name": "mood", "value": {"choices": ["good"]}}]}]
    scanned("a.json", json.dumps([{"data": {"text": "a b", "label": "x"}, "annotations": answers}]))
    assert labels("a.json", "label", {"label": "label"}) == ["good"]


def test_doccanos_unannotated_rows_and_comments():
    rows = [{"id": 1, "text": "a text", "label": x, "Comments": []} for x in (["a"], [])]
    scanned("a.jsonl", lines(rows))
    scanned("a.csv", "id,text,label,Comments\n1,a text,a,\n2,another,,\n")
    assert labels("a.jsonl", "multi_label") == labels("a.csv", "multi_label") == [["a"]]
    content = "".join(f"__label__{x} {t} __comment__not __label__odd?\n" for t, x in ROWS)
    assert read_pairs("a.txt", content) == ROWS


def test_prodigys_questions_about_a_text_are_one_row():
    answers = {"one": "ar", "other": "ra", "both": "aa", "neither": "rr", "unsure": "ri"}
    words = {"a": "accept", "r": "reject", "i": "ignore"}
    rows = [
        {"text": text, "label": label, "_input_hash": len(text), "answer": words[marks[place]]}
        for place, label in enumerate("xy")
        for text, marks in answers.items()
    ]
    expected = [("one", "x"), ("other", "y")]
    assert read_pairs("a.jsonl", lines(row for row in rows if row["text"] != "both")) == expected
    with pytest.raises(UserError, match="--target=multi_label"):
        scanned("a.jsonl", lines(rows))
    assert labels("a.jsonl", "multi_label") == [["x"], ["y"], ["x", "y"], []]


@pytest.mark.parametrize(("ids", "expected"), [((0, 1), "Fine"), (("ok", "no"), "ok")])
def test_prodigys_options(ids, expected):
    options = [{"id": ids[0], "text": "Fine"}, {"id": ids[1], "text": "Poor"}]
    task = {"text": "a b", "options": options, "_input_hash": 7, "answer": "accept"}
    content = lines({**task, "accept": [ids[n]]} for n in (1, 0, 0))
    assert read_pairs("a.jsonl", content) == [("a b", expected)]


def test_argillas_responses_beat_its_suggestions():
    records = [
        {
            "id": text,
            "fields": {"text": text},
            "suggestions": {"label": {"value": "bad"}},
            "responses": {"label": [{"value": x} for x in (OTHER[label], label, label)]},
            "status": "completed",
        }
        for text, label in ROWS
    ]
    assert read_pairs("a.json", json.dumps(records)) == ROWS
    assert read_pairs("a.json", label_column="responses.label.value") == ROWS
    with pytest.raises(UserError, match=r"Try --text_column=fields.text$"):
        scanned("a.json", json.dumps([{**x, "responses": {}} for x in records]))


def intents(name="examples", example=lambda text: {"text": text}, label="intent"):
    return [
        {label: x, "description": "what it is for", name: [example(t) for t, y in ROWS if y == x]}
        for x in OTHER
    ]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"name": "a skill", "intents": intents(), "counter": [{"text": "a b c"}]}),
        json.dumps({"intents": intents("patterns", str, "tag")}, indent=1),
        json.dumps(intents()),
        lines(intents("utterances", str)),
    ],
    ids=range(4),
)
def test_examples_keep_their_intent(content):
    assert sorted(read_pairs("a.json", content)) == sorted(ROWS)


def test_rows_key_goes_through_lists():
    content = json.dumps({"all": [{"groups": intents("said", str, "kind")}]})
    flags = {"rows_key": "all.groups.said", "label_column": "kind"}
    assert sorted(read_pairs("a.json", content, **flags)) == sorted(ROWS)
    assert sorted(texts("a.json", scanned("a.json", **flags).detected.to_remember)) == sorted(TEXTS)


def test_column_paths_go_through_lists():
    parts = [[{"text": t[:3], "side": "a"}, {"text": t[4:], "side": "b"}] for t in TEXTS]
    records = [
        {"parts": p, "label": x, "by": [{"x": x}]} for p, (_, x) in zip(parts, ROWS, strict=True)
    ]
    with pytest.raises(UserError, match="not a single value"):
        scanned("a.jsonl", lines(records))
    flags = {"text_column": "parts.text", "label_column": "by.x"}
    assert read_pairs("a.jsonl", **flags) == read_pairs(records, **flags) == ROWS
    assert texts("a.jsonl", {"text": "parts.-1.text"}) == [text[4:] for text in TEXTS]


def test_a_split_is_no_label():
    splits = ["TRAIN", "TRAIN", "TEST"] * 4
    assert (
        read_pairs(
            "a.csv", "".join(f"{s},{t},{x}\n" for s, (t, x) in zip(splits, ROWS, strict=True))
        )
        == ROWS
    )


def test_advice_passes_over_file_names_and_rival_labels():
    rows = [
        {
            "Summary": text,
            "Type": label,
            "Status Category": ("Done", "To Do")[n < 6],
            "Attachment": f"03/Mar/25 9:00 AM;user1;a picture of page {n}.png;https://a.test/{n}",
            "Comment": "" if n % 4 else f"Seen {n}",
        }
        for n, (text, label) in enumerate(ROWS)
    ]
    with pytest.raises(UserError, match=r"Try --text_column=Summary$"):
        scanned("a.csv", csv(rows))


@pytest.mark.parametrize("form", ["{}", "DESC:{}", "is_{}"])
def test_a_label_before_the_first_space(form):
    rows = [(t, form.format(x) if form != "{}" else x.upper()) for t, x in ROWS]
    with pytest.raises(UserError) as refusal:
        scanned("a.label", "".join(f"{label} {text}\n" for text, label in rows))
    flag, value = shlex.split(str(refusal.value).rpartition("Try --")[2])[0].split("=")
    found = read_pairs("a.label", **{flag: value})
    assert [text for text, _ in found] == TEXTS
    assert found == (ROWS if flag == "label_prefix" else rows)


def test_prodigys_negative_option_id_goes_by_its_text():
    options = [{"id": -1, "text": "Poor"}, {"id": 1, "text": "Fine"}]
    task = {"text": "a b", "options": options, "accept": [-1], "answer": "accept"}
    assert read_pairs("a.jsonl", lines([task])) == [("a b", "Poor")]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_chat_may_be_a_bare_list_of_messages(name):
    rows = [(f"text number {n}", "ab"[n % 2]) for n in range(20)]
    chats = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": label}]
        for text, label in rows
    ]
    assert read_pairs(name, lines(chats) if name == "a.jsonl" else json.dumps(chats)) == rows


def test_amazon_lexs_sample_utterances():
    intents = [{"name": x, "sampleUtterances": [f"{x} now", f"{x} it"]} for x in ("buy", "sell")]
    found = scanned("a.json", json.dumps({"resource": {"intents": intents}}), label_column="name")
    assert found.label_counts == {"buy": 2, "sell": 2}
