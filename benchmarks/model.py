"""What a contender becomes once it is trained and loaded."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Model(NamedTuple):
    """Only `call` is timed, so that no contender pays for the benchmark's own Python.

    Attributes:
        call: the contender's own prediction, for a list of texts.
        labels: maps what `call` returns to each text's label.
        prepare: what is done to a raw text before `call` gets it.
    """

    call: Callable[[list[str]], Any]
    labels: Callable[[Any], Sequence[str]] = list
    prepare: Callable[[str], str] = str
