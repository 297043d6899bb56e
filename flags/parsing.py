"""From the words of a command line to a command and its typed flags, through absl."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from absl import flags

from tfgcnn.base.errors import UserError
from tfgcnn.settings.config import unknown_flag

from .definitions import COMMANDS

_ASKS = ("help", "helpfull", "version")


@dataclasses.dataclass(frozen=True)
class Request:
    command: str
    typed: dict[str, Any]  # Only the flags that were given, so that presets can fill in the rest.
    ask: str | None  # help, helpfull or version, in place of running the command.


def parse(arguments: Sequence[str]) -> Request:
    # A registry of our own: absl's global one belongs to the process, and TensorFlow uses it.
    values = flags.FlagValues()
    declared = {name: flag for command in COMMANDS.values() for name, flag in command.flags.items()}
    for name, flag in declared.items():
        define: Any = flags.DEFINE_bool if flag.kind is bool else flags.DEFINE_string
        define(name, None, flag.help, flag_values=values)
    for name in _ASKS:
        short = "h" if name == "help" else None
        flags.DEFINE_bool(name, False, name, flag_values=values, short_name=short)
    bare = {f"--{name}": f"--{name}={flag.bare}" for name, flag in declared.items() if flag.bare}
    arguments = [bare.get(word, word) for word in arguments]
    try:
        _, *words = values(["tfgcnn", *arguments])
    except flags.UnrecognizedFlagError as error:
        command = COMMANDS[next((word for word in arguments if word in COMMANDS), "train")]
        raise unknown_flag(error.flagname, [*command.flags, *_ASKS, "flagfile"]) from None
    except (flags.Error, UnicodeError) as error:
        problem = str(error).removeprefix("ERROR:: ").rstrip(".")
        problem = re.sub(r"^flag (.*): \('Non-boolean.*", r"\1 is not true or false", problem)
        raise UserError(f"{problem}.", "Flags are written as --name=value; see --help.") from None
    name = _command(words)
    ask = next((ask for ask in _ASKS if values[ask].value), None)
    given = {flag: values[flag].value for flag in declared if values[flag].present}
    return Request(name, {} if ask else _checked(name, given, arguments), ask)


def _command(words: Sequence[str]) -> str:
    if words and words[0] not in COMMANDS:
        raise UserError(
            f"There is no command {words[0]!r}.",
            f"Use {', '.join(COMMANDS)}; a file goes in a flag, such as --train_data=FILE.csv.",
        )
    if len(words) > 1:
        raise UserError(f"{words[1]!r} belongs to no flag.", "Flags are written as --name=value.")
    return words[0] if words else "train"


def _checked(command: str, given: dict[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    accepted = COMMANDS[command].flags
    for name, value in given.items():
        # absl has taken the next flag for this one's value, unless it came after an equals sign.
        if str(value).startswith("--") and f"--{name}={value}" not in arguments:
            raise UserError(f"--{name} has no value.", f"Write it as --{name}=VALUE.")
        if name not in accepted:
            owners = " and ".join(other for other in COMMANDS if name in COMMANDS[other].flags)
            raise UserError(
                f"--{name} does not apply to {command}, only to {owners}.", "Leave it out."
            )
    return {name: accepted[name].parse(name, value) for name, value in given.items()}
