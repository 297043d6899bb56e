"""What people with a few labels would use instead of a taught tfgcnn. None reads the pool."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.peers import Rows

Predict = Callable[[list[str]], Sequence[str]]


def encoder(name: str) -> Callable[[list[str]], np.ndarray]:
    """In bfloat16 where the CPU has it, as a teacher is."""
    import torch
    from sentence_transformers import SentenceTransformer

    from tfgcnn.base.tf_setup import cpu_has_fast_bfloat16

    model = SentenceTransformer(name, device="cpu")

    def encode(texts: list[str]) -> np.ndarray:
        with torch.autocast("cpu", torch.bfloat16, cpu_has_fast_bfloat16()):
            return model.encode(texts, batch_size=64, normalize_embeddings=True)

    return encode


def frozen(train: Rows, name: str, scratch: Path) -> Predict:
    from sklearn.linear_model import LogisticRegression

    encode = encoder(name)
    head = LogisticRegression(C=20, max_iter=2000).fit(encode(train[0]), train[1])
    return lambda texts: head.predict(encode(texts))


def setfit(train: Rows, name: str, scratch: Path) -> Predict:
    """The paper's setting: 20 pairs of each kind for a row, one epoch (arXiv 2209.11055)."""
    import datasets
    import torch
    from setfit import SetFitModel, Trainer, TrainingArguments

    from tfgcnn.base.tf_setup import cpu_has_fast_bfloat16

    model = SetFitModel.from_pretrained(name, device="cpu")
    arguments = TrainingArguments(
        output_dir=str(scratch), num_iterations=20, save_strategy="no", report_to="none"
    )
    rows = datasets.Dataset.from_dict({"text": train[0], "label": train[1]})
    in_16_bits = torch.autocast("cpu", torch.bfloat16, cpu_has_fast_bfloat16(), cache_enabled=False)
    with in_16_bits:
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    return in_16_bits(lambda texts: list(model.predict(texts, as_numpy=True)))


def model2vec(train: Rows, name: str, scratch: Path) -> Predict:
    """It trains on all rows for 30 epochs: its own early stopping ends too soon on so few."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_static_model(model=distill(name, device="cpu"))
    texts, labels = train
    length = {"min_epochs": 30, "max_epochs": 30, "batch_size": 16}
    return model.fit(texts, labels, X_val=texts, y_val=labels, device="cpu", **length).predict


PEERS = {"frozen": frozen, "setfit": setfit, "model2vec": model2vec}
