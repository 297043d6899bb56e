"""The JSON of TensorFlow Serving's predict request and response, in their row and column forms."""

import base64
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import counted, listed
from tfgcnn.settings.config import GENERATION, flags_of

MOST_TEXTS = 4096
MOST_NEW_TOKENS = 4096
MOST_GENERATED = 16_384  # A language model continues a request's prompts one after the other.
MOST_SEARCHED = 1 << 20
# Each text's answer has the name and probability of every label, or of the `top_k`.
MOST_SCORES, MOST_NAME_BYTES = 1 << 19, 1 << 26
_VALUES_AT_ONCE = 1 << 12
_NUMBERS = {**flags_of("predict"), **GENERATION}
_ENCODER = json.JSONEncoder(
    check_circular=False, default=lambda text: text.decode(errors="replace")
)

# A signature's inputs: `str` for a string of each row; `int` or `float` for a number for all rows.
Inputs = Mapping[str, type]
# A signature's outputs, each with a row for each text.
Arrays = Mapping[str, np.ndarray]


class Model(Protocol):
    """What the server needs of a loaded export."""

    @property
    def signatures(self) -> Mapping[str, Inputs]: ...

    @property
    def signature_defs(self) -> Mapping[str, Any]:
        """Each signature's `SignatureDef` message, as JSON."""

    @property
    def labels(self) -> Sequence[str]:
        """Empty unless the outputs have `classes`."""

    @property
    def is_quick(self) -> bool:
        """Whether a short text takes it less time than handing that to another thread does."""

    def outputs(self, signature: str, inputs: Mapping[str, Any]) -> Arrays: ...


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Request(NamedTuple):
    signature: str
    texts: dict[str, list[bytes]]
    numbers: dict[str, float]
    by_row: bool
    top_k: int | None = None

    def answered_by(self, model: Model) -> Arrays:
        return model.outputs(self.signature, {**self.texts, **self.numbers})

    @property
    def size(self) -> int:
        return len(next(iter(self.texts.values())))

    @property
    def length(self) -> int:
        return sum(map(len, itertools.chain(*self.texts.values())))


class TextLimit:
    """How many texts a request may have, so that its answer is of a bounded size."""

    def __init__(self, labels: Sequence[str] = ()) -> None:
        self.labels = len(labels)
        sizes = sorted((len(json.dumps(label) + ", ") for label in labels), reverse=True)
        self._bytes_of_longest = list(itertools.accumulate(sizes))

    def most(self, top_k: int | None = None) -> int:
        if not (count := min(top_k or self.labels, self.labels)):
            return MOST_TEXTS
        by_size = MOST_NAME_BYTES // self._bytes_of_longest[count - 1]
        return max(1, min(MOST_TEXTS, MOST_SCORES // count, by_size))


def parse(body: bytes, signatures: Mapping[str, Inputs], limit: TextLimit | None = None) -> Request:
    limit = limit or TextLimit()
    try:
        found = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise _bad(f"The body is not valid JSON: {error!s:.200}") from None
    if not isinstance(found, dict) or ("instances" in found) == ("inputs" in found):
        raise _bad('Give a JSON object with either "instances" or "inputs"')
    name = found.get("signature_name", "") or "serving_default"
    if not isinstance(name, str) or name not in signatures:
        raise _bad(f"There is no signature {name!r:.60}. Give one of {listed(list(signatures))}")
    inputs, by_row = signatures[name], "instances" in found
    given = _of_rows(found["instances"], inputs) if by_row else _of_columns(found["inputs"], inputs)
    top_k = _top_k(found.get("top_k"), limit.labels)
    most = limit.most(top_k)
    texts = {key: _texts(key, given[key], most) for key in inputs if inputs[key] is str}
    if len(set(map(len, texts.values()))) > 1:
        raise _bad(f"{' and '.join(texts)} have different numbers of texts")
    numbers = {
        key: _number(key, given[key], kind) for key, kind in inputs.items() if kind is not str
    }
    each = numbers.get("max_new_tokens", GENERATION["max_new_tokens"].default)
    if len(texts.get("prompt", ())) * each > MOST_GENERATED:
        raise Refusal(413, f"A request may generate {MOST_GENERATED:,} tokens. Send fewer prompts.")
    if len(texts.get("text", ())) * math.prod(numbers.values()) > MOST_SEARCHED:
        raise Refusal(
            413, f"The texts times beam_size times max_new_tokens is over {MOST_SEARCHED:,}."
        )
    return Request(name, texts, numbers, by_row, top_k)


def response(request: Request, arrays: Arrays) -> bytes:
    """A lone output has no name."""
    outputs = {name: rows.tolist() for name, rows in arrays.items()}
    rows = next(iter(outputs.values()))
    step = max(1, _VALUES_AT_ONCE * len(rows) // max(sum(one.size for one in arrays.values()), 1))
    if len(outputs) == 1:
        content = _in_steps(rows, step)
    elif request.by_row:
        rows = [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
        content = _in_steps(rows, step)
    else:
        content = b"{%b}" % b", ".join(
            b"%b: %b" % (encoded(name), _in_steps(column, step)) for name, column in outputs.items()
        )
    return b'{"%b": %b}' % (b"predictions" if request.by_row else b"outputs", content)


def encoded(value: Any) -> bytes:
    return _ENCODER.encode(value).encode()


def _in_steps(rows: list[Any], step: int) -> bytes:
    """No other thread runs during a call of the encoder, so each call is kept short."""
    if len(rows) <= step:
        return encoded(rows)
    parts = (encoded(rows[start : start + step])[1:-1] for start in range(0, len(rows), step))
    return b"[%b]" % b", ".join(parts)


def _of_rows(instances: Any, inputs: Inputs) -> dict[str, Any]:
    if not isinstance(instances, list):
        raise _bad('"instances" must be a list')
    if set(inputs.values()) != {str}:
        raise _bad('This signature has inputs that are for all rows. Give them as "inputs"')
    if len(inputs) == 1 and dict not in map(type, instances):
        return dict.fromkeys(inputs, instances)
    rows = [_named(row, inputs, f"Instance {number}") for number, row in enumerate(instances)]
    return {name: [row[name] for row in rows] for name in inputs}


def _of_columns(value: Any, inputs: Inputs) -> dict[str, Any]:
    """TensorFlow Serving passes over other keys here, though not in an instance."""
    if isinstance(value, dict):
        value = {name: column for name, column in value.items() if name in inputs}
    return _named(value, inputs, '"inputs"')


def _named(value: Any, inputs: Inputs, what: str) -> dict[str, Any]:
    """A lone input needs no name."""
    is_object = isinstance(value, dict) and value.keys() != {"b64"}
    if len(inputs) == 1 and not is_object:
        return dict.fromkeys(inputs, value)
    if not is_object or value.keys() != inputs.keys():
        raise _bad(f"{what} must be an object with just these keys: {', '.join(inputs)}")
    return value


def _texts(name: str, values: Any, most: int) -> list[bytes]:
    if not isinstance(values, list) or not values:
        raise _bad(f"{name} needs a list of one or more texts")
    if len(values) > most:
        why = ' More fit if "top_k" asks for fewer labels.' * (most < MOST_TEXTS)
        raise Refusal(
            413, f"A request may have {counted(most, 'text')}, and this has {len(values):,}.{why}"
        )
    if set(map(type, values)) == {str}:
        return utf8(values)
    return [_text(name, number, value) for number, value in enumerate(values)]


def _text(name: str, number: int, value: Any) -> bytes:
    if isinstance(value, str):
        return utf8([value])[0]
    try:
        if value.keys() == {"b64"}:
            code = "".join(value["b64"].split())
            return base64.b64decode(code + "=" * (-len(code) % 4), validate=True)
    except (AttributeError, TypeError, ValueError):
        pass
    raise _bad(f'Item {number} of {name} is {value!r:.60}. Give a string, or {{"b64": BASE64}}')


def _number(name: str, value: Any, kind: type) -> float:
    try:
        number = _NUMBERS[name].parse(name, value if type(value) in (int, float) else "")
    except UserError:
        raise _bad(f"{name} is {value!r:.60}. Give {_NUMBERS[name].expects()}") from None
    if name == "max_new_tokens" and number > MOST_NEW_TOKENS:
        raise _bad(f"{name} is {number:,}. Give at most {MOST_NEW_TOKENS:,}")
    return kind(number)


def _top_k(value: Any, labels: int) -> int | None:
    if value is None:
        return None
    if not labels:
        raise _bad("top_k picks the likeliest labels, and this model has none. Leave it out")
    return int(_number("top_k", value, int))


def _bad(message: str) -> Refusal:
    return Refusal(400, f"{message}.")
