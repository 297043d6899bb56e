"""The command that trains a run again."""

import shlex
from pathlib import Path
from typing import Any

from tfgcnn.base.log import printable
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.config import flags_of, from_flat
from tfgcnn.settings.data_flags import IN_MEMORY
from tfgcnn.settings.options import as_typed
from tfgcnn.settings.own_network import is_importable, short_name


def command_of(record: RunRecord) -> str:
    """For a shell, or for Python if any rows, or the network's class, were only in memory."""
    settings = record.config.flat()
    names = _changed(settings) if record.typed is None else record.typed
    names = [name for name in names if name != "tune_seconds"]  # What it found counts as typed.
    if not record.config.report.report_texts:
        names = [*names, "report_texts"]
    given = {name: x for name, x in settings.items() if name in names and x is not None}
    if IN_MEMORY in given.values() or not is_importable(settings["model"]):
        return f"tfgcnn.train({', '.join(map(_argument, given.items()))})"
    in_checkout = Path(__file__).resolve().parents[3] == Path.cwd()
    return " ".join(["python main.py" if in_checkout else "tfgcnn", *map(_flag, given.items())])


def _changed(settings: dict[str, Any]) -> list[str]:
    """The nearest that a record gives which does not say what was typed."""
    choices = {name: settings[name] for name in ("task", "model", "target")}
    usual = from_flat(choices).flat() | {name: from_flat({}).flat()[name] for name in choices}
    flags = flags_of("train")
    return [name for name, value in settings.items() if name in flags and value != usual[name]]


def _argument(item: tuple[str, Any]) -> str:
    name, value = item
    if name == "model" and not is_importable(value):
        return f"model={short_name(value)}"
    return f"{name}={name if value == IN_MEMORY else repr(value)}"


def _flag(item: tuple[str, Any]) -> str:
    name, value = item
    if isinstance(value, bool):
        return f"--{'' if value else 'no'}{name}"
    text = as_typed(value)
    if printable(text) == text:
        return f"--{name}={shlex.quote(text)}"
    spelled = "".join(f"\\x{byte:02x}" for byte in text.encode(errors="surrogateescape"))
    return f"--{name}=$'{spelled}'"
