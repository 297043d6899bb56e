"""Dialogflow: a phrase is a list of pieces, in a file that is named after its intent."""

import re

from tfgcnn.base.errors import UserError
from tfgcnn.data.formats.exports.columns import Fields, objects, parsed, rewritten
from tfgcnn.data.formats.table import ReadOptions, Table, as_cell

_PHRASES = re.compile(r"([^/\\]+)(?:_usersays_|[/\\]trainingPhrases[/\\])[\w-]+\.json$")
_MARKS = {"isTemplate", "repeatCount", "displayName"}


def intent_of(path: str) -> str | None:
    """None for an agent's other files."""
    found = _PHRASES.search(path[-1000:])
    return found[1] if found else None


def read(table: Table, options: ReadOptions) -> Table | None:
    intent, names = intent_of(table.name), set(table.header)
    pieces = next((name for name in ("data", "parts") if name in names), None)
    if not pieces or "text" in names or not (intent or names & _MARKS):
        return None
    parent = next((name for name in ("intent", "displayName", "name") if name in names), "")
    if "label" in options.roles and not (intent or parent or "label" in options.typed):
        raise UserError(
            f"{table.name} has Dialogflow phrases, but no intents.",
            "Give the agent's folder, with its files named as INTENT_usersays_en.json is.",
        )

    def rewrite(fields: Fields) -> Fields:
        text = "".join(as_cell(piece.get("text")) for piece in objects(parsed(fields[pieces])))
        return {"text": text, "intent": intent or fields.get(parent, "")}

    header = list(dict.fromkeys([*table.header, "text", "intent"]))
    note = "It is a Dialogflow export."
    return rewritten(table, header, rewrite, note, text="text", label="intent")
