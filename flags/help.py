"""The text of --help and --helpfull."""

import textwrap

from tfgcnn.settings.options import Option, as_typed

from .definitions import COMMANDS
from .programs import this_program


def explain(flag: Option) -> str:
    """A flag's help, with its choices and default."""
    parts = [flag.help]
    if flag.choices:
        parts.append(f"One of {', '.join(flag.choices)}.")
    if flag.default is not None and flag.default is not False:
        others = "".join(
            f"; for {name}, {as_typed(value)}" for name, value in flag.defaults.items()
        )
        parts.append(f"Default: {as_typed(flag.default)}{others}.")
    if flag.tasks:
        only = " or ".join(flag.tasks) + (
            f" with {' or '.join(flag.models)}" if flag.models else ""
        )
        parts.append(f"Only for {only}.")
    return " ".join(parts)


def spelled(name: str, flag: Option) -> str:
    return f"--[no]{name}" if flag.default is True else f"--{name}"


def help_text(name: str, full: bool) -> str:
    command, program = COMMANDS[name], this_program()
    flags = {flag: command.flags[flag] for flag in (command.flags if full else command.first_flags)}
    lines = [f"Usage: {program} [COMMAND] --flag=value ...", "", "Commands:"]
    lines += [f"  {other:<10}{COMMANDS[other].summary}" for other in COMMANDS]
    lines += ["", f"Example: {program} {command.example}", "", f"Flags of {name}:"]
    width = max(len(spelled(*item)) for item in flags.items()) + 4
    for flag, declared in flags.items():
        head = f"  {spelled(flag, declared)}".ljust(width)
        lines += textwrap.wrap(
            explain(declared), 80, initial_indent=head, subsequent_indent=" " * width
        )
    more = "--flagfile=FILE reads flags from a file." if full else "--helpfull shows all its flags."
    return "\n".join([*lines, "", f"`{program} COMMAND --help` explains a command.", more])
