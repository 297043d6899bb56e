"""Declaring a flag once, with all its rules, and checking values against that."""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from tfgcnn.base.errors import UserError, arg
from tfgcnn.settings.own_network import name_of

_LARGEST_INT = 2**31 - 1
_LARGEST_FLOAT = 3e38
AS_DEFAULT = object()


@dataclasses.dataclass(frozen=True)
class Option:
    """One flag.

    Attributes:
        kind: bool, int, float, str, Path, or tuple for a list of whole numbers. A Path is kept as
            a string, with `~` expanded: a shell leaves that alone in `--flag=~/file`.
        default: None means "not given", and `help` then says what happens.
        keywords: the values of a Path that name no place.
        free_text: any string will do, even an empty one.
        bare: its value if it is typed with none.
        takes_class: besides its `choices`, it takes a class, or one's name as `module:Class`.

        defaults: other defaults, for "pairs", "module:Class", "TASK with MODEL or OPTIMIZER", a
            task, a target, a class weight or a kind of token.
        defaults_after: other defaults, after a start from pretrained "vectors", an "lm" or an
            "encoder"; and for a "teacher", where they differ from those for vectors.
        if_missing: its value in a stored run that does not record it.

        commands: those that take it.
        variants: other commands that take it, with the fields that differ for them.
        tasks, models, target_types: if given, the only ones that it fits.
        idle: takes an object that has every flag as an attribute. If those leave this one without
            effect, it returns the end of the sentence "--flag does not apply to".
        estimator: whether `TextClassifier` takes it.

        on_resume: it is "fixed", or "adjustable" without changing what a checkpoint means. Or it
            only says where the "rows" or the first "weights" are, and those are compared instead.
        inherited: from the classifier that --init_from names, which has weights that depend on its
            "exact" value; or a "part" that may be added but not taken away; or just a "default".
        inherited_from_lm: the same holds if that run is a language model.
    """

    kind: type
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    at_least: float | None = None
    above: float | None = None
    below: float | None = None
    at_most: float | None = None
    keywords: tuple[str, ...] = ()
    free_text: bool = False
    bare: str | None = None
    takes_class: bool = False

    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    defaults_after: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    if_missing: Any = AS_DEFAULT

    commands: tuple[str, ...] = ("train",)
    variants: Mapping[tuple[str, ...], Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    tasks: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    target_types: tuple[str, ...] = ()
    idle: Callable[[Any], str | None] = lambda flags: None
    estimator: bool = True

    on_resume: Literal["fixed", "adjustable", "rows", "weights"] = "fixed"
    inherited: Literal["exact", "part", "default"] | None = None
    inherited_from_lm: bool = False

    def for_command(self, command: str) -> "Option | None":
        """The flag as that command takes it, if it does."""
        for commands, changes in self.variants.items():
            if command in commands:
                return dataclasses.replace(self, defaults={}, **changes)
        return self if command in self.commands else None

    def parse(self, name: str, value: Any) -> Any:
        """Checks a Python value, or the text typed after a flag, and returns it as `kind`."""
        if value is None and self.default is None:
            return None
        try:
            return self._convert(value)
        except (TypeError, ValueError, OverflowError):
            raise UserError(
                f"{arg(name)}={value} is not valid.", f"Give {self.expects()}."
            ) from None

    def expects(self) -> str:
        if self.choices:
            classes = ", or module:Class" if self.takes_class else ""
            return f"one of {', '.join(self.choices)}{classes}"
        bounds = {"at least": self.at_least, "above": self.above, "below": self.below}
        bounds["at most"] = self.at_most
        limits = " and ".join(
            f"{words} {bound}" for words, bound in bounds.items() if bound is not None
        )
        return {
            bool: "true or false",
            int: f"a whole number, {limits} and below 2^31",
            float: f"a number, {limits}" if limits else "a number",
            tuple: f"whole numbers joined by commas, each {limits}",
            str: "a value that is not empty",
            Path: "a path",
        }[self.kind]

    def _convert(self, value: Any) -> Any:
        if self.free_text:
            return str(value)
        if self.takes_class and (name := name_of(value)):
            return name
        if self.kind is bool:
            if value not in (True, False):
                raise ValueError
            return bool(value)
        if self.kind in (str, Path):
            is_position = self.kind is str and type(value) is int
            text = str(value) if is_position else os.fspath(value)
            if not isinstance(text, str) or not text or "\0" in text:
                raise ValueError
            if isinstance(value, os.PathLike) and text in self.keywords:
                return f"./{text}"
            text = self.aliases.get(text, text)
            if self.choices and text not in self.choices:
                raise ValueError
            # Path.expanduser would raise for an unknown user, where a shell keeps the text.
            return os.path.expanduser(text) if self.kind is Path else text  # noqa: PTH111
        if self.kind is tuple:
            items = value.split(",") if isinstance(value, str) else value
            items = list(items) if isinstance(items, Iterable) else [items]
            if not items:
                raise ValueError
            return tuple(self._number(int, item) for item in items)
        return self._number(self.kind, value)

    def _number(self, kind: type, value: Any) -> Any:
        accepted = numbers.Integral if kind is int else numbers.Real
        if isinstance(value, bool) or not isinstance(value, str | accepted):
            raise TypeError
        number = kind(value)
        # The limits are those of the int32 and float32 tensors that the value ends up in.
        if (
            abs(number) > (_LARGEST_INT if kind is int else _LARGEST_FLOAT)
            or math.isnan(number)
            or (self.at_least is not None and number < self.at_least)
            or (self.above is not None and number <= self.above)
            or (self.below is not None and number >= self.below)
            or (self.at_most is not None and number > self.at_most)
        ):
            raise ValueError
        return number


def option(kind: type, default: Any, help: str, **rules: Any) -> Any:
    """A dataclass field that `Section` checks, and that the command line makes a flag of."""
    return dataclasses.field(
        default=default, metadata={"option": Option(kind, default, help, **rules)}
    )


def recorded(default: Any, meaning: str, **rules: Any) -> Any:
    """A field that no command takes. It says how a stored run was made, which a resume repeats."""
    return option(type(default), default, meaning, commands=(), estimator=False, **rules)


@dataclasses.dataclass(frozen=True)
class Section:
    """Base of the frozen configs: every field is checked on construction."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}

    def __post_init__(self) -> None:
        for name, declared in self.options().items():
            object.__setattr__(self, name, declared.parse(name, getattr(self, name)))


def as_typed(value: Any) -> str:
    """Writes a value as it would be typed after its flag."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)
