"""Opening a teacher's files as a sentence encoder or a classifier. None of their code is run."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sentence_transformers
import tokenizers
import torch
import transformers
from sklearn.preprocessing import normalize

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed, logger
from tfgcnn.data.labels.names import key_among
from tfgcnn.inference.targets import target_class
from tfgcnn.teacher.fine_tuning import fine_tune
from tfgcnn.teacher.job import Job, Labelled, ModelJob
from tfgcnn.teacher.targets import Linear, Target

_BATCH = 64
_LOCAL = {"trust_remote_code": False, "local_files_only": True}


class Encoder:
    library_version = sentence_transformers.__version__

    def __init__(self, job: ModelJob) -> None:
        with _explained(job):
            self.model = sentence_transformers.SentenceTransformer(
                str(job.model), device=_device(job), model_kwargs={"dtype": torch.float32}, **_LOCAL
            )
        device = self.model.device.type
        if device == "cuda":
            fast = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            fast = tf_setup.cpu_has_fast_bfloat16()
        self.precision = "bfloat16" if fast and job.precision != "float32" else "float32"
        self.autocast = functools.partial(
            torch.autocast, device, torch.bfloat16, self.precision == "bfloat16"
        )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Vectors of length 1."""
        with self.autocast():
            vectors = self.model.encode(list(texts), batch_size=_BATCH, show_progress_bar=False)
        return normalize(vectors.astype(np.float32))

    @property
    def most_tokens(self) -> int | None:
        tokenizer = self.model.tokenizer
        if isinstance(tokenizer, tokenizers.Tokenizer):  # A static model's.
            return (tokenizer.truncation or {}).get("max_length")
        return self.model.max_seq_length

    def overflows(self, texts: Sequence[str]) -> list[bool]:
        """Whether each has more than `most_tokens`."""
        tokenizer = self.model.tokenizer
        prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
        prompted = [prompt + text for text in texts]
        if isinstance(tokenizer, tokenizers.Tokenizer):
            cuts = tokenizer.encode_batch(prompted, add_special_tokens=False)
            return [bool(cut.overflowing) for cut in cuts]
        return _overflows(tokenizer, prompted, self.model.max_seq_length)

    def fine_tune(self, job: Job, rows: Labelled, target: Target, head: Linear) -> str:
        return fine_tune(self.model, self.autocast, job, rows, target, head)


class Classifier:
    def __init__(self, job: Job, outputs: list[int]) -> None:
        """`outputs` are the model's own, for each of the job's labels."""
        kind = transformers.AutoModelForSequenceClassification
        with _explained(job):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(job.model, **_LOCAL)
            self.model = kind.from_pretrained(job.model, dtype=torch.float32, **_LOCAL)
        self.model.to(_device(job)).eval()
        self._outputs = outputs
        self.most_tokens = min(self._tokenizer.model_max_length, 512)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Logits."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        logits = np.zeros((len(texts), len(self._outputs)), np.float32)
        options = {"padding": True, "truncation": True, "max_length": self.most_tokens}
        for start in range(0, len(texts), _BATCH):
            rows = order[start : start + _BATCH]
            batch = self._tokenizer([texts[n] for n in rows], return_tensors="pt", **options)
            with torch.inference_mode():
                found = self.model(**batch.to(self.model.device)).logits
            logits[rows] = found[:, self._outputs].cpu().numpy()
        return logits

    def overflows(self, texts: Sequence[str]) -> list[bool]:
        return _overflows(self._tokenizer, texts, self.most_tokens)


def as_classifier(job: Job) -> Classifier | None:
    """If the model already is one, with the job's labels."""
    path = job.model / "config.json"
    with _explained(job):
        config = json.loads(path.read_bytes()) if path.is_file() else {}
    if not any(x.endswith("ForSequenceClassification") for x in config.get("architectures") or ()):
        return None
    names = config.get("id2label") or {}
    key = key_among(map(str, names.values()), job.labels)
    theirs = {key(str(name)): int(number) for number, name in names.items()}
    several = config.get("problem_type") == "multi_label_classification"
    ours = list(map(key, job.labels))
    if ours and set(ours) == theirs.keys() and several == target_class(job.target_type).several:
        return Classifier(job, [theirs[label] for label in ours])
    logger.warning(
        f"{job.name} is a classifier for other labels or another --target "
        f"({listed(list(map(repr, names.values())))}), so only its sentence vectors are used."
    )
    return None


def size_of(model: Any) -> int:
    """In bytes."""
    return sum(weight.numel() * weight.element_size() for weight in model.parameters())


def _overflows(tokenizer: Any, texts: Sequence[str], most_tokens: int) -> list[bool]:
    cuts = tokenizer(list(texts), truncation=False, verbose=False)["input_ids"]
    return [len(ids) > most_tokens for ids in cuts]


def _device(job: ModelJob) -> str:
    return "cuda" if job.device != "cpu" and torch.cuda.is_available() else "cpu"


@contextlib.contextmanager
def _explained(job: ModelJob) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries raise many kinds for a model that they cannot read.
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{job.name} needs code of its own, which is never run.",
                f"Give another {arg('teacher')}.",
            ) from None
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot open {job.name}: {reason}.",
            f"Copy or download it again, or give {arg('teacher')} another model of text.",
        ) from None
