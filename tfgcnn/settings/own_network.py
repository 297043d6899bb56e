"""Naming a user's network as `module:Class`, and finding its class again."""

import contextlib
import importlib
import inspect
import operator
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg

CONTRACT = (
    "A network is a Keras layer that can be made with no arguments. Its call(vectors, mask=None, "
    "training=False) maps [batch, time, channels] and [batch, time] to [batch, features]."
)
_NAME = re.compile(r"\w+(\.\w+)*:[\w.<>]+")


class GivenClass(str):
    """The name of a class that came as an object, and that an import might not find."""

    given: type


def name_of(value: Any) -> str | None:
    """Returns `module:Class` for a class or for such a name, and None for anything else."""
    if isinstance(value, type):
        name = GivenClass(f"{value.__module__}:{value.__qualname__}")
        name.given = value
        return name
    return value if isinstance(value, str) and _NAME.fullmatch(value) else None


def is_own(model: str) -> bool:
    return ":" in model


def short_name(model: str) -> str:
    """One that is fit for a folder."""
    return re.split("[:.]", model)[-1]


def is_importable(model: str) -> bool:
    """Whether another process could find the class."""
    if model.startswith("__main__:") or "<locals>" in model:
        return False
    module = sys.modules.get(model.partition(":")[0])
    return not isinstance(model, GivenClass) or hasattr(module, "__file__")


def import_class(model: str) -> type:
    """Raises UserError unless it is a Keras layer that needs no arguments and takes a mask."""
    tf_setup.load_tensorflow()
    import keras

    found = model.given if isinstance(model, GivenClass) else _imported(model)
    flag = f"{arg('model')}={model}"
    if not (isinstance(found, type) and issubclass(found, keras.Layer)):
        raise UserError(f"{flag} is not a class of Keras layers.", CONTRACT)
    if found.__module__.startswith("tfgcnn.models."):
        advice = f"Give its name, as in {arg('model')}=text_cnn, and its sizes as flags."
        raise UserError(f"{flag} is a built-in model.", advice)
    layer: Any = found
    try:
        inspect.signature(layer.__init__).bind(None)
    except TypeError as error:
        raise UserError(f"{flag} needs arguments: {error}.", "Give each a default.") from None
    if "mask" not in inspect.signature(layer.call).parameters:
        raise UserError(f"The call method of {flag} takes no mask.", CONTRACT)
    return found


def _imported(model: str) -> Any:
    flag, (module_name, class_name) = f"{arg('model')}={model}", model.split(":")
    try:
        with _current_folder_first():
            module = importlib.import_module(module_name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise UserError(
                f"{flag}: there is no module {module_name} in {Path.cwd()}, and none installed.",
                "Run this from the module's folder, and write its name without .py.",
            ) from None
        problem = f"{flag}: importing {module_name} failed. {type(error).__name__}: {error}"
        raise UserError(problem) from error
    try:
        return operator.attrgetter(class_name)(module)
    except AttributeError:
        advice = "Check its name."
        if not is_importable(model):
            advice = "Give the class itself again, as in tfgcnn.train(model=Class)."
        raise UserError(f"{flag}: {module_name} has no class {class_name}.", advice) from None


@contextlib.contextmanager
def _current_folder_first() -> Iterator[None]:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)
