"""One contender of `core_speed`. It answers each line of its input with one turn's figures.

python -m benchmarks.speed_contenders KIND MODEL TEXTS.json
"""

import collections
import functools
import json
import multiprocessing
import re
import sys
import time
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import turns

_SINGLE_CALLS = 2000
_SECONDS_OF_SINGLE_CALLS = 0.1
_SCRAP = re.compile(r".{1,8}[^\W\u4e00-\u9fff]*")  # It cuts no word but a Chinese one.
_FORKED: dict[str, Any] = {}


class Texts(NamedTuple):
    """`warm_up` are training texts. A `test` text is in no training row, and in the list once."""

    warm_up: list[str]
    warm_up_labels: list[str]
    test: list[str]
    labels: list[str]


def speed(call: Callable[[list[str]], object], texts: list[str], cores: int = 1) -> float:
    """Texts a second, in one pass. On one core, time that other programs take does not count."""
    clock = time.process_time if cores == 1 else time.perf_counter
    started = clock()
    call(texts)
    return len(texts) / (clock() - started)


def speed_alone(call: Callable[[Any], object], arguments: Sequence[Any]) -> float:
    """Calls a second, with each argument once."""
    started, calls = time.process_time(), 0
    for start in range(0, min(len(arguments), _SINGLE_CALLS), 100):
        for argument in (some := arguments[start : start + 100]):
            call(argument)
        calls += len(some)
        if time.process_time() - started > _SECONDS_OF_SINGLE_CALLS:
            break
    return calls / (time.process_time() - started)


def share_right(answers: Sequence[str], labels: Sequence[str]) -> float:
    return float(np.mean(np.array(answers) == np.array(labels)))


def ours(path: Path, texts: Texts) -> Callable[[int], turns.Result]:
    from tfgcnn import lite

    # A cascade is sure of the texts that it trained on, but not of a few words of one.
    scraps = [scrap for text in texts.warm_up for scrap in _SCRAP.findall(text)]
    singles = [[text] for text in texts.test]

    def warm(cores: int) -> lite.Classifier:
        """The core keeps words' products, so each timing gets a model that has met no test text."""
        model = lite.load(path, threads=cores)
        model.predict_proba(scraps)
        return model

    def in_core(cores: int) -> turns.Result:
        model = warm(cores)
        figures = {"batch": speed(model.predict_proba, texts.test, cores)}
        if cores > 1:
            return figures
        figures["again"] = speed(model.predict_proba, texts.test)
        figures["cold"] = speed(lite.load(path, threads=1).predict_proba, texts.test)
        model, half = warm(1), len(singles) // 2
        figures["one"] = speed_alone(model.predict_proba, singles[:half])
        figures["predict"] = speed_alone(model.predict, singles[half:])
        return {**figures, "accuracy": accuracy()}

    @functools.cache
    def loaded(cores: int) -> lite.Classifier:
        model = lite.load(path, threads=cores)
        model.predict_proba(texts.warm_up[:100])
        return model

    def in_onnxruntime(cores: int) -> turns.Result:
        figures = {"batch": speed(loaded(cores).predict_proba, texts.test, cores)}
        if cores > 1:
            return figures
        return {
            **figures,
            "one": speed_alone(loaded(1).predict_proba, singles),
            "accuracy": accuracy(),
        }

    @functools.cache
    def accuracy() -> float:
        best = loaded(1).predict_proba(texts.test).argmax(axis=1)
        return share_right([loaded(1).labels[number] for number in best], texts.labels)

    return in_core if loaded(1).backend == "native" else in_onnxruntime


def fasttext(path: Path, texts: Texts) -> Callable[[int], turns.Result]:
    """Its texts are ready tokens, and its labels are numbers."""
    import fasttext

    if "copy=False" in Path(fasttext.FastText.__file__).read_text():  # That fails under NumPy 2.
        fasttext.FastText.np = types.SimpleNamespace(array=lambda x, copy: np.asarray(x))
    model = fasttext.load_model(str(path))
    answers = [own[0].removeprefix("__label__") for own in model.predict(texts.test)[0]]
    return peer(model.predict, model.predict, texts, share_right(answers, texts.labels))


def heliport(_: Path, texts: Texts) -> Callable[[int], turns.Result]:
    """A language's code is its commonest answer for that language, even if another shares it."""
    from heliport import Identifier

    identify = Identifier().identify
    answers = collections.defaultdict(list)
    for text, label in zip(texts.warm_up, texts.warm_up_labels, strict=True):
        answers[label].append(identify(text))
    codes = {label: max(set(own), key=own.count) for label, own in answers.items()}
    accuracy = share_right([*map(identify, texts.test)], [codes[own] for own in texts.labels])
    return peer(lambda some: [*map(identify, some)], identify, texts, accuracy)


def peer(
    of_many: Callable[[list[str]], object],
    of_one: Callable[[str], object],
    texts: Texts,
    accuracy: float,
) -> Callable[[int], turns.Result]:
    """It holds Python's lock, so more cores are more processes. They already have their texts."""
    _FORKED.update(predict=of_many, texts=texts.test)
    pool_of = functools.cache(multiprocessing.get_context("fork").Pool)
    warm_up = texts.warm_up[: len(texts.test) // 4]

    def turn(cores: int) -> turns.Result:
        if cores > 1:
            parts = [slice(start, None, cores) for start in range(cores)]
            shared = functools.partial(pool_of(cores).map, _forked, parts)
            shared()
            return {"batch": speed(lambda _: shared(), texts.test, cores)}
        of_many(warm_up)
        figures = {"batch": speed(of_many, texts.test), "again": speed(of_many, texts.test)}
        of_many(warm_up)
        return {**figures, "one": speed_alone(of_one, texts.test), "accuracy": accuracy}

    return turn


def _forked(part: slice) -> None:
    _FORKED["predict"](_FORKED["texts"][part])


def main() -> None:
    kind, model, texts = sys.argv[1:]
    start = {"ours": ours, "fasttext": fasttext, "heliport": heliport}[kind]
    turn = start(Path(model), Texts(*json.loads(Path(texts).read_text())))
    for cores in sys.stdin:
        print(json.dumps(turn(int(cores))), flush=True)


if __name__ == "__main__":
    main()
