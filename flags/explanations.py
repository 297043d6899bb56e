"""`predict --explain` where JSON is not wanted: the text in colour, or its weightiest words."""

import os
import sys

from tfgcnn.api.result_columns import Result, weightiest
from tfgcnn.base.formatting import Shaded, shaded
from tfgcnn.base.log import logger, printable

from .result_formats import ResultFormat

# Backgrounds among a terminal's 256 colours. Blue and orange survive colour blindness.
_COLOURS = {-3: 208, -2: 215, -1: 223, 1: 195, 2: 117, 3: 39}


def with_explanations(form: ResultFormat, to_stdout: bool) -> ResultFormat:
    in_colour = to_stdout and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if in_colour:
        logger.info("Blue words speak for the answer, or raise it. Orange ones do the opposite.")

    def fields(result: Result) -> list[str]:
        return [(_coloured if in_colour else weightiest)(words) for words in shaded(result)]

    return form._replace(line=lambda result: [*form.line(result), *fields(result)])


def _coloured(words: list[Shaded]) -> str:
    return "".join(
        f"{space}\x1b[38;5;16;48;5;{_COLOURS[shade]}m{printable(word)}\x1b[0m"
        if shade
        else space + printable(word)
        for space, word, _, shade in words
    )
