"""--tune_teacher: training the encoder on the labelled rows.

The head starts as a linear model of the frozen vectors, so that the first steps do not undo what
the encoder knows (Kumar et al. 2022, arXiv 2202.10054).
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from sentence_transformers.util import batch_to_device
from torch.nn import functional

from tfgcnn.base import files
from tfgcnn.base.log import counted, logger, progress
from tfgcnn.teacher.job import Job, Labelled
from tfgcnn.teacher.targets import Linear, Target
from tfgcnn.teacher.transformer import Encoder

_BATCH, _POOL_BATCHES = 32, 20
_EPOCHS, _FEWEST_STEPS = 3, 60
_RATE, _RATE_CHANNELS = 1e-4, 384  # A wider model gets a lower rate.
_HEAD_RATE, _WARM_UP = 1e-3, 0.1
_LOSSES = {
    "label": lambda scores, wanted: functional.cross_entropy(scores, wanted, reduction="none"),
    "multi_label": lambda scores, wanted: (functional.softplus(scores) - wanted * scores).sum(1),
    "number": lambda scores, wanted: (scores - wanted).square().sum(1),
}


class Tuned:
    """Takes over the encoder, and changes its weights."""

    def __init__(self, job: Job, encoder: Encoder, head: Linear) -> None:
        self._job, self._encoder, self._device = job, encoder, encoder.model.device
        self._head = torch.nn.Linear(*head.weights.shape, device=self._device)
        self._head.load_state_dict(
            {"weight": torch.tensor(head.weights.T), "bias": torch.tensor(head.bias)}
        )
        self._model = torch.nn.ModuleList([encoder.model, self._head])

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Scores."""
        with torch.inference_mode():
            return self._head(torch.tensor(self._encoder(texts), device=self._device)).cpu().numpy()

    def train(self, rows: Labelled, target: Target, checkpoint: Path) -> None:
        """Saves the `checkpoint` after each epoch, and goes on from one that is there."""
        per_epoch = math.ceil(len(rows.texts) / _BATCH)
        epochs = max(_EPOCHS, math.ceil(_FEWEST_STEPS / per_epoch))
        total, encoder = epochs * per_epoch, self._encoder.model
        peaks = _RATE * min(_RATE_CHANNELS / self._head.in_features, 1), _HEAD_RATE
        if (inner := encoder.transformers_model) is not None:
            inner.get_input_embeddings().requires_grad_(False)  # That saves a fifth of the time.
        groups = [{"params": part.parameters()} for part in self._model]
        optimizer, done = torch.optim.AdamW(groups, fused=True), 0
        if checkpoint.is_file():
            saved = torch.load(checkpoint, self._device, weights_only=True)
            self._model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            done = saved["steps"]
        where = "GPU" if self._device.type == "cuda" else "CPU"
        logger.info(
            f"Fine-tuning the teacher on the {where}: {counted(total, 'step')}"
            f"{f', of which {done:,} are done' if done else ''}."
        )
        wanted = torch.tensor(target.dense(rows.targets), device=self._device)
        weights = torch.tensor(rows.weights, dtype=torch.float32, device=self._device)
        prompt = encoder.prompts.get(encoder.default_prompt_name)
        batches = list(enumerate(_batches(rows.texts, epochs, self._job.seed)))[done:]
        encoder.train()
        for step, batch in progress(batches, "Fine-tuning", "step", len(batches)):
            torch.manual_seed(self._job.seed << 32 | step)
            rate = min((step + 1) / _WARM_UP, (total - step) / (1 - _WARM_UP), total) / total
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = rate * peak
            tokens = encoder.preprocess([rows.texts[row] for row in batch], prompt=prompt)
            with self._encoder.autocast():
                vectors = encoder(batch_to_device(tokens, self._device))["sentence_embedding"]
            scores = self._head(functional.normalize(vectors.float()))
            losses = _LOSSES[self._job.target_type](scores, wanted[batch])
            (weights[batch] @ losses / _BATCH).backward()
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            if (step + 1) % per_epoch == 0 and (epochs == _EPOCHS or step + 1 == total):
                state = {"model": self._model.state_dict(), "optimizer": optimizer.state_dict()}
                with files.whole_file(checkpoint) as file:
                    torch.save({**state, "steps": step + 1}, file)


def _batches(texts: Sequence[str], epochs: int, seed: int) -> Iterator[np.ndarray]:
    """Texts of similar length go together, since padding costs as much as words."""
    random, lengths = np.random.RandomState(seed), np.array([len(text) for text in texts])
    pools = np.arange(len(texts)) // (_BATCH * _POOL_BATCHES)
    for _ in range(epochs):
        order = random.permutation(len(texts))
        order = order[np.lexsort((lengths[order], pools))]
        for start in random.permutation(np.arange(0, len(texts), _BATCH)):
            yield order[start : start + _BATCH]
