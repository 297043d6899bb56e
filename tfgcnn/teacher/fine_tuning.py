"""Training a sentence encoder on the labelled rows.

The head starts as a linear model of the frozen vectors, so that the first steps do not undo what
the encoder knows (Kumar et al. 2022, arXiv 2202.10054).
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from sentence_transformers.util import batch_to_device
from torch.nn import functional

from tfgcnn.base import files
from tfgcnn.base.log import counted, logger, progress
from tfgcnn.settings.teacher_flags import FEW_ROWS
from tfgcnn.teacher import stopping
from tfgcnn.teacher.job import Job, Labelled
from tfgcnn.teacher.targets import Linear, MultiLabel, Number, SingleLabel, Target

_BATCH, _BATCH_OF_FEW, _POOL_BATCHES = 32, 16, 20
_EPOCHS, _FEWEST_STEPS = 3, 60
_WORK_PER_SAVE = 30  # After a save, training goes on for this many times as long as it took.
_RATE, _RATE_CHANNELS = 1e-4, 384  # A wider model gets a lower rate.
_HEAD_RATE, _WARM_UP = 1e-3, 0.1
_LOSSES: dict[type[Target], Callable[..., Any]] = {
    SingleLabel: lambda scores, wanted: functional.cross_entropy(scores, wanted, reduction="none"),
    MultiLabel: lambda scores, wanted: (functional.softplus(scores) - wanted * scores).sum(1),
    Number: lambda scores, wanted: (scores - wanted).square().sum(1),
}


def fine_tune(
    encoder: Any, autocast: Callable, job: Job, rows: Labelled, target: Target, start: Linear
) -> str:
    """Changes the encoder, and returns a digest of it. A stopped job goes on from a checkpoint."""
    device, checkpoint = encoder.device, job.folder.work / "tuned.pt"
    head = torch.nn.Linear(*start.weights.shape, device=device)
    head.load_state_dict(
        {"weight": torch.tensor(start.weights.T), "bias": torch.tensor(start.bias)}
    )
    if encoder.transformers_model is not None:  # Fixed token vectors save a fifth of the time.
        encoder.transformers_model.get_input_embeddings().requires_grad_(False)
    model = torch.nn.ModuleList([encoder, head])
    moving = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    peaks = _RATE * min(_RATE_CHANNELS / head.in_features, 1), _HEAD_RATE
    optimizer, done = torch.optim.AdamW([{"params": x.parameters()} for x in model], fused=True), 0
    if checkpoint.is_file():
        weights, slots, done = torch.load(checkpoint, device, weights_only=True)
        model.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(slots)
    size = _BATCH if len(rows.texts) > FEW_ROWS else _BATCH_OF_FEW
    batches = list(_batches(rows.texts, size, job.seed))
    total, where = len(batches), "GPU" if device.type == "cuda" else "CPU"
    already = f", of which {done:,} are done" if done else ""
    logger.info(f"Fine-tuning the teacher on the {where}: {counted(total, 'step')}{already}.")
    wanted = torch.tensor(target.dense(rows.targets), device=device)
    row_weights = torch.tensor(rows.weights, dtype=torch.float32, device=device)
    prompt = encoder.prompts.get(encoder.default_prompt_name)

    def take_step(step: int) -> None:
        torch.manual_seed(job.seed << 32 | step)
        rate = min((step + 1) / _WARM_UP, (total - step) / (1 - _WARM_UP), total) / total
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            group["lr"] = rate * peak
        batch = batches[step]
        tokens = encoder.preprocess([rows.texts[row] for row in batch], prompt=prompt)
        with autocast():
            vectors = encoder(batch_to_device(tokens, device))["sentence_embedding"]
        losses = _LOSSES[type(target)](head(functional.normalize(vectors.float())), wanted[batch])
        (row_weights[batch] @ losses / size).backward()
        torch.nn.utils.clip_grad_norm_(moving.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    def save(steps_done: int) -> None:
        with files.whole_file(checkpoint) as file:
            torch.save((moving, optimizer.state_dict(), steps_done), file)

    encoder.train()
    _run_steps(range(done, total), take_step, save)
    digest = hashlib.sha256(job.digest.encode())
    for weight in moving.values():
        digest.update(weight.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


def _run_steps(steps: range, take_step: Callable[[int], None], save: Callable[[int], None]) -> None:
    """Saves after the first step and the last, when asked to stop, and at times in between."""
    save_at = time.monotonic()
    with stopping.postponed() as asked_to_stop:
        for step in progress(steps, "Fine-tuning", "step", len(steps)):
            take_step(step)
            stops, now = asked_to_stop.is_set(), time.monotonic()
            if stops or now >= save_at or step == steps[-1]:
                save(step + 1)
                save_at = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - now)
            if stops:
                break


def _batches(texts: Sequence[str], size: int, seed: int) -> Iterator[np.ndarray]:
    """Texts of similar length go together, since padding costs as much as words."""
    random, lengths = np.random.RandomState(seed), np.array([len(text) for text in texts])
    starts = np.arange(0, len(texts), size)
    # Few rows would make the same batches in every epoch.
    pools = np.arange(len(texts)) // (size * max(min(len(starts) // 4, _POOL_BATCHES), 1))
    for _ in range(max(_EPOCHS, math.ceil(_FEWEST_STEPS / len(starts)))):
        order = random.permutation(len(texts))
        order = order[np.lexsort((lengths[order], pools))]
        yield from (order[start : start + size] for start in random.permutation(starts))
