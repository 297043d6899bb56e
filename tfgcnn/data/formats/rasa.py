"""Rasa's training data in YAML: examples under their intents."""

import re
from collections.abc import Iterator
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted
from tfgcnn.data.formats.table import Cells, ReadOptions, Table
from tfgcnn.data.input import limits
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.shards import suffix_of

_START = re.compile(r"(?:(?:#.*|---|version:.*)?[ \t]*\r?\n)*+nlu:\s")
# [Paris](city), [Paris]{"entity": "city"}, or a list of such objects.
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\{[^\[\]]+\}\])")


def read(text: TextInput, options: ReadOptions) -> Table | None:
    """A row's number is its line's."""
    if not text.is_file:
        return None
    if not (_START.match("".join(text.head)) or has_examples(text.name, options)):
        return None
    items = [item for root in _documents(text) for nlu in _at(root, "nlu") for item in _items(nlu)]
    intents = [item for item in items if _at(item, "intent")]
    rows = [row for item in intents for row in _examples(item, text.name)]
    others = counted(len(items) - len(intents), "item")
    notes = (f"Left out {others} with no intent, such as synonyms.",) * (items != intents)
    given, sample = {"text": "text", "label": "intent"}, [cells for _, cells in rows[:30]]
    header = [*given.values()]
    return Table(
        text.name, "rasa", text.encoding, header, sample, rows.__iter__, True, given, notes
    )


def is_yaml(path: str) -> bool:
    return suffix_of(path) in (".yml", ".yaml")


def has_examples(path: str, options: ReadOptions) -> bool:
    lines = TextInput(path, options.encoding).lines() if is_yaml(path) else ()
    return any(line.startswith("nlu:") for line in lines)


def _documents(text: TextInput) -> list[Any]:
    """As nodes, which know their lines, keep repeated keys and leave `yes` a word."""
    import yaml

    content = text.whole(limits.YAML_CHARACTERS, "Split it into several files in one folder.")
    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(content, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.JSON_DEPTH or isinstance(event, yaml.AliasEvent):
                problem = f"an alias, or over {limits.JSON_DEPTH} levels"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return list(yaml.compose_all(content, loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(
            f"{text.name}{f', line {mark.line + 1}' if mark else ''}: cannot read its YAML "
            f"({getattr(error, 'problem', error)}).",
            "Mend it, or save the examples as CSV.",
        ) from None


def _at(node: Any, key: str) -> list[Any]:
    return (
        [value for name, value in node.value if name.value == key] if node.id == "mapping" else []
    )


def _items(node: Any) -> list[Any]:
    return node.value if node.id == "sequence" else []


def _examples(item: Any, name: str) -> Iterator[Cells]:
    def scalar(node: Any) -> str:
        if node.id != "scalar":
            line = node.start_mark.line + 1
            raise UserError(f"{name}, line {line}: a text is needed here.", "Put quotes round it.")
        return str(node.value)

    def cells(example: str) -> list[str]:
        return [_ENTITY.sub(r"\1", example.strip()), intent]

    intent = scalar(_at(item, "intent")[0])
    for examples in _at(item, "examples"):
        if examples.id == "sequence":  # As they are written when each has metadata.
            for one in examples.value:
                yield one.start_mark.line + 1, cells(scalar([*_at(one, "text"), one][0]))
            continue
        for number, line in enumerate(scalar(examples).split("\n"), examples.start_mark.line + 2):
            if line.strip():  # Rasa leaves out a line with no dash, too.
                yield number, cells(line.strip()[1:] if line.strip()[0] == "-" else "")
