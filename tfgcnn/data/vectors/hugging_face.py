"""The token vectors of a Hugging Face model, read from safetensors with no PyTorch."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.base.errors import UserError
from tfgcnn.base.installing import install_command
from tfgcnn.data.vectors.hub import READING_REQUIREMENTS, WEIGHT_FOLDERS, HubModel, download_error
from tfgcnn.data.vectors.source import Entry

try:
    import huggingface_hub
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    import safetensors
    import tokenizers
except ImportError as error:
    raise UserError(
        f"--embeddings needs {error.name} to read a Hugging Face model. "
        f"Install it with: {install_command(*READING_REQUIREMENTS)}"
    ) from None

_TABLE = re.compile(
    r"(.*\.)?(word_embeddings|embed_tokens|tok_embeddings|wte|shared)\.weight"
    r"|(.*\.)?(token_embedding|tokens_embed)\.weight|(transformer\.)?embeddings\.weight"
    r"|embeddings|embedding\.weight"
)
_SPACE_MARK = "▁"
# A byte-level vocabulary spells the bytes that cannot be seen as the characters from 256 on.
_BYTES = dict(enumerate([*range(33), *range(127, 161), 173], 256))
# The names in tokenizer_config.json of the settings of BERT's normalizer.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}

Fetch = Callable[[str], Path | None]


def from_folder(path: str) -> "ModelVectors":
    return ModelVectors(path, lambda name: file if (file := Path(path, name)).is_file() else None)


def from_hub(name: str) -> "ModelVectors":
    repository, revision = HubModel.named(name)

    def is_downloaded(file: str) -> bool:
        found = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        return isinstance(found, str)

    def fetch(file: str) -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
        except huggingface_hub.errors.RemoteEntryNotFoundError:
            return None
        except huggingface_hub.errors.HFValidationError as error:  # The cache refuses the name too.
            raise download_error(name, "embeddings", error) from None
        except Exception as error:  # The client's and its HTTP library's share no other base.
            # The weights are downloaded last, so a model that has them just lacks this file.
            if any(is_downloaded(f"{folder}model.safetensors") for folder in WEIGHT_FOLDERS):
                return None
            raise download_error(name, "embeddings", error) from None

    return ModelVectors(name, fetch)


class ModelVectors:
    def __init__(self, name: str, fetch: Fetch) -> None:
        """`fetch` finds one of the model's files by name."""
        self.name = name
        try:
            folder, self._spec = self._find_tokenizer(fetch)
            self._model = self._spec["model"]
            self._lowers = self._apply_settings(_within(folder, fetch))
            self._file, self._key = self._find_table(_within(folder, fetch))
            self._open_table()
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise self._unreadable(error) from None
        self._in_bytes = '"ByteLevel"' in json.dumps(
            [self._spec.get(step) for step in ("pre_tokenizer", "decoder")]
        )
        self._suffix = self._model.get("end_of_word_suffix") or ""

    def entries(self) -> Iterator[Entry]:
        special = {token["id"] for token in self._spec.get("added_tokens", ())}
        continues = self._model.get("continuing_subword_prefix")
        for row, piece in sorted(self._pieces().items()):
            if row in special or row >= len(self._mapping) or re.fullmatch("<0x..>", piece):
                continue
            if self._model.get("type") == "WordLevel":
                yield Entry(row, piece, True, True)
                continue
            text = piece.removeprefix(continues or "")
            starts = bool(continues) and text == piece
            ends = bool(self._suffix) and text.endswith(self._suffix)
            text = text.removesuffix(self._suffix)
            if self._in_bytes:
                text = text.translate(_BYTES).encode("latin-1", "replace").decode(errors="replace")
            if not continues:
                if "\ufffd" in text:  # It is only a part of a character.
                    continue
                starts = text.startswith((_SPACE_MARK, " "))
                text = text[starts:]
            yield Entry(row, text, starts, ends)

    def read(self, rows: np.ndarray) -> np.ndarray:
        with safetensors.safe_open(self._file, "numpy") as file:
            vectors = file.get_tensor(self._key)[self._mapping[rows]].astype(np.float32)
        vectors *= self._weights[rows, None]
        if not np.isfinite(vectors).all():
            raise UserError(f"{self.name}: {self._key} is not all finite.", "Give another model.")
        return vectors

    def tokenizer_cuts(self, words: Sequence[str]) -> list[list[int]]:
        spec = json.dumps({**self._spec, "padding": None, "truncation": None})
        try:
            tokenizer = tokenizers.Tokenizer.from_str(spec)
            # Version 1 has this step. transformers, and so a teacher, needs an earlier version.
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # Before version 1, it raises nothing narrower.
            raise self._unreadable(error) from None
        space = " " if self._in_bytes and not self._suffix else ""
        cased = map(str.lower, words) if self._lowers else words
        texts = [space + unicodedata.normalize("NFC", word) for word in cased]
        spaces = {row for row, piece in self._pieces().items() if piece == _SPACE_MARK}
        cuts = (tokenizer.encode(text, add_special_tokens=False).ids for text in texts)
        return [[row for row in cut if row not in spaces] for cut in cuts]

    def _pieces(self) -> dict[int, str]:
        vocabulary = self._model["vocab"]
        if isinstance(vocabulary, dict):
            return {row: piece for piece, row in vocabulary.items()}
        return {row: piece for row, (piece, _score) in enumerate(vocabulary)}

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(f"Cannot read {self.name}: {error}.", "Copy or download it again.")

    def _find_tokenizer(self, fetch: Fetch) -> tuple[str, dict[str, Any]]:
        """Returns its folder, which holds the weights too, and its description."""
        for folder in WEIGHT_FOLDERS:
            if path := fetch(f"{folder}tokenizer.json"):
                return folder, json.loads(path.read_bytes())
            if path := fetch(f"{folder}vocab.txt"):
                tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(str(path)))
                tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
                return folder, json.loads(tokenizer.to_str())
        raise UserError(
            f"{self.name} has no tokenizer.json or vocab.txt.", "Give a model with one."
        )

    def _apply_settings(self, fetch: Fetch) -> bool:
        """The model's settings outrank its tokenizer's file. Returns whether text is lowered."""
        settings = _settings(fetch, "tokenizer_config.json")
        normalizer = self._spec.get("normalizer") or {}
        if normalizer.get("type") == "BertNormalizer":
            for theirs, ours in _BERT_SETTINGS.items():
                if isinstance(settings.get(theirs), bool):
                    normalizer[ours] = settings[theirs]
        both = (settings, _settings(fetch, "sentence_bert_config.json"))
        return any(one.get("do_lower_case") is True for one in both)

    def _find_table(self, fetch: Fetch) -> tuple[Path, str]:
        if path := fetch("model.safetensors"):
            with safetensors.safe_open(path, "numpy") as file:
                homes = dict.fromkeys(file.keys(), "model.safetensors")
        elif path := fetch("model.safetensors.index.json"):
            homes = json.loads(path.read_bytes())["weight_map"]
        else:
            raise UserError(
                f"{self.name} has no model.safetensors.",
                "Give a model that is saved in that format.",
            )
        for key in sorted(filter(_TABLE.fullmatch, homes), key=len):
            if path := fetch(Path(homes[key]).name):
                return path, key
        raise UserError(f"{self.name} has no table of token vectors.", "Give a model of text.")

    def _open_table(self) -> None:
        """In model2vec's files, a token's vector is the row in `mapping`, times its weight."""
        with safetensors.safe_open(self._file, "numpy") as file:
            size, self.channels = file.get_slice(self._key).get_shape()
            names = file.keys()
            mapping = file.get_tensor("mapping") if "mapping" in names else np.arange(size)
            weights = file.get_tensor("weights") if "weights" in names else np.ones(len(mapping))
        if weights.shape != mapping.shape or not np.isin(mapping, np.arange(size)).all():
            raise ValueError(f"its mapping and weights do not fit {self._key}")
        self._mapping, self._weights = mapping.astype(int), weights.astype(np.float32)


def _within(folder: str, fetch: Fetch) -> Fetch:
    return lambda name: fetch(folder + name)


def _settings(fetch: Fetch, name: str) -> dict[str, Any]:
    with contextlib.suppress(UserError):  # Offline, the hub's cache may hold only the other files.
        if (path := fetch(name)) and isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    return {}
