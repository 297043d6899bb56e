"""Conversations, as OpenAI, ShareGPT and others write them: what was asked, and the answer."""

import itertools
from typing import Any, NamedTuple

from tfgcnn.data.columns.profile import Profile, folded, usual_names
from tfgcnn.data.formats.exports.columns import Fields, objects, parsed, rewritten, unclear_label
from tfgcnn.data.formats.table import LeftOut, ReadOptions, Table, as_cell

_SPEAKER = ("role", "from", "speaker", "author")
_SAID = ("content", "value", "text", "parts")
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "chatbot", "bot", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer", "tool", "function"), "system"),
}


class _Turn(NamedTuple):
    role: str
    text: str


def is_conversation(value: Any) -> bool:
    return any(turn.role in _ROLES.values() for turn in _turns(value))


def read(table: Table, options: ReadOptions) -> Table | None:
    """Adds columns of what the `user` said last, the `assistant`'s answer, and `all` that was said.

    A record with a label of its own has that, and its text is all that was said.
    """
    found = [
        name
        for place, name in enumerate(table.header)
        if any(
            _starts_list(row[place]) and is_conversation(parsed(row[place]))
            for row in table.sample[:20]
        )
    ]
    if "messages" in found:
        found = ["messages"]
    if found != ["prompt", "completion"] and (len(found) != 1 or "text" in table.header):
        return None
    user, assistant, whole = (f"{found[0]}.{part}" for part in ("user", "assistant", "all"))
    label_names = usual_names(options)["label"]

    def rewrite(fields: Fields) -> Fields:
        turns = [turn for name in found for turn in _turns(parsed(fields[name]))]
        turns = [turn for turn in turns if turn.role != "system" and turn.text.strip()]
        question, answer = _last_exchange(turns)
        if options.target_type != "sequence":
            answer = _label_in(answer, label_names)
        everything = "\n".join(turn.text for turn in turns)
        return {user: question, assistant: answer, whole: everything}

    def with_parts(note: str, **given: str) -> Table:
        parts = [user, assistant, whole] if "label" in options.roles else [given["text"]]
        asked = [name for name in (user, assistant, whole) if name in options.typed.values()]
        return rewritten(
            table, list(dict.fromkeys([*table.header, *parts, *asked])), rewrite, note, **given
        )

    by_whole = "The text is all that was said, but for system messages."
    by_user = "The text is the user's last message."
    if "label" not in options.roles:
        if options.target_type == "none" or (options.asked("text") or "").endswith(".all"):
            return with_parts(by_whole, text=whole)
        return with_parts(by_user, text=user)
    answered = with_parts(by_user, text=user, label=assistant)
    label = options.typed.get("label") or _label_column(answered, assistant, options)
    if label == assistant:
        return answered
    return with_parts(by_whole, text=whole, **({"label": label} if label else {}))


def _label_column(table: Table, assistant: str, options: ReadOptions) -> str | None:
    """The answers, or a field of the record's own. Answers in prose are no labels."""
    if options.target_type == "sequence":
        return assistant
    answers = Profile(table.sample, table.header.index(assistant))
    names = {*usual_names(options)["label"], folded(options.remembered.get("label", "label"))}
    found = [name for name in table.header if folded(name) in names and name != assistant]
    if answers.keys and not (answers.wordy and answers.words >= 3):
        if options.remembered.get("label") == assistant:
            return assistant
        found.append(assistant)
    if len(found) > 1:
        raise unclear_label(table, found)
    return found[0] if found else None


def _starts_list(cell: str) -> bool:
    return cell.startswith("[{")


def _turns(value: Any) -> list[_Turn]:
    turns = []
    for message in objects(value):
        if speaker := next((message[key] for key in _SPEAKER if key in message), None):
            speaker = speaker.get("role") if isinstance(speaker, dict) else speaker
            said = next((message[key] for key in _SAID if key in message), None)
            turns.append(_Turn(_ROLES.get(as_cell(speaker).casefold(), "other"), _text_of(said)))
    return turns


def _text_of(said: Any) -> str:
    """A message may be in parts, some of which are pictures."""
    if not isinstance(said, list):
        return as_cell(said)
    parts = [part.get("text") if isinstance(part, dict) else part for part in said]
    return "\n".join(part for part in parts if isinstance(part, str))


def _last_exchange(turns: list[_Turn]) -> tuple[str, str]:
    """The earlier ones are usually examples, which every row repeats."""
    runs = [
        _Turn(role, "\n".join(turn.text for turn in run))
        for role, run in itertools.groupby(turns, lambda turn: turn.role)
    ]
    question = next((run.text for run in reversed(runs) if run.role == "user"), "")
    is_answered = runs and runs[-1].role == "assistant"
    return question, runs[-1].text.strip() if is_answered else LeftOut("with no answer")


def _label_in(answer: str, names: tuple[str, ...]) -> str:
    """A model may have been asked to answer in JSON, and may have put that in a code block."""
    value = parsed(answer.removeprefix("```json").strip("`"))
    if not isinstance(value, dict):
        return answer
    fields = [key for key in value if folded(key) in names] or list(value)
    return as_cell(value[fields[0]]) if len(fields) == 1 else answer
