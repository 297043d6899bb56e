"""A small transformer, all-MiniLM-L6-v2: fine-tuned in PyTorch, and run in ONNX Runtime."""

import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.model import Model
from benchmarks.sets import read_rows

NAME = "sentence-transformers/all-MiniLM-L6-v2"
_MOST_TOKENS = 256
_EPOCHS, _BATCH, _POOL_BATCHES = 3, 32, 20
_RATE, _HEAD_RATE, _WARM_UP = 1e-4, 1e-3, 0.1
_ROWS_FOR_THE_HEAD = 3000
_TEXTS_AT_ONCE = 16


def fine_tune(data: Path, output: Path) -> None:
    """Writes model.onnx, its int8 form, the tokenizer and the labels."""
    import torch
    from transformers import AutoTokenizer

    from tfgcnn.inference.runtime import onnxruntime  # With its telemetry off.

    quantization = importlib.import_module(f"{onnxruntime.__name__}.quantization")
    torch.manual_seed(0)
    texts, labels = read_rows(data / "train.csv")
    names, numbers = np.unique(labels, return_inverse=True)
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), _classifier(len(names))
    lengths = np.array([len(ids) for ids in tokenizer(texts, verbose=False)["input_ids"]])

    def inputs(rows: np.ndarray) -> tuple[Any, Any]:
        some = [texts[row] for row in rows]
        tokens = tokenizer(some, padding=True, truncation=True, max_length=_MOST_TOKENS)
        return torch.tensor(tokens["input_ids"]), torch.tensor(tokens["attention_mask"])

    random = np.random.RandomState(0)
    sample = random.permutation(len(texts))[:_ROWS_FOR_THE_HEAD]
    sample = np.union1d(sample, np.unique(numbers, return_index=True)[1])  # A row of every label.
    sample = sample[np.argsort(lengths[sample])]
    with torch.no_grad():
        groups = np.array_split(sample, 1 + len(sample) // _BATCH)
        vectors = torch.cat([model.embed(*inputs(rows)) for rows in groups])
    _start_head(model.head, vectors.numpy(), numbers[sample])
    batches = list(_batches(lengths, random))
    _train(model, ((inputs(rows), torch.tensor(numbers[rows])) for rows in batches), len(batches))

    axes = {0: "batch", 1: "time"}
    torch.onnx.export(
        model.eval(), inputs(sample[[0, -1]]), output / "model.onnx", input_names=["ids", "mask"],
        dynamic_axes={"ids": axes, "mask": axes}, dynamo=False,
    )  # fmt: skip
    # Without reduce_range, sums overflow on a CPU that lacks VNNI.
    quantization.quantize_dynamic(
        output / "model.onnx", output / "int8.onnx", per_channel=True, reduce_range=True
    )
    tokenizer.save_pretrained(output)
    (output / "labels.json").write_text(json.dumps(names.tolist()))


def _classifier(classes: int) -> Any:
    import torch
    from transformers import AutoModel

    class Classifier(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = AutoModel.from_pretrained(
                NAME, add_pooling_layer=False, attn_implementation="eager"
            )
            self.head = torch.nn.Linear(self.encoder.config.hidden_size, classes)

        def embed(self, ids: Any, mask: Any) -> Any:
            states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
            return torch.nn.functional.normalize((states * mask.unsqueeze(-1)).sum(1))

        def forward(self, ids: Any, mask: Any) -> Any:
            return self.head(self.embed(ids, mask))

    return Classifier().eval()


def _start_head(head: Any, vectors: np.ndarray, numbers: np.ndarray) -> None:
    """A head that already fits does not undo what the encoder knows (Kumar et al. 2022)."""
    import torch
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=20, max_iter=2000).fit(vectors, numbers)
    weights, bias = fitted.coef_, fitted.intercept_
    if len(weights) == 1:  # Two labels get one score.
        weights, bias = np.r_[-weights, weights] / 2, np.r_[-bias, bias] / 2
    head.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})


def _batches(lengths: np.ndarray, random: np.random.RandomState) -> Iterator[np.ndarray]:
    """Texts of similar length go together, since padding costs as much as words."""
    pools = np.arange(len(lengths)) // (_BATCH * _POOL_BATCHES)
    for _ in range(_EPOCHS):
        order = random.permutation(len(lengths))
        order = order[np.lexsort((lengths[order], pools))]
        for start in random.permutation(np.arange(0, len(order), _BATCH)):
            yield order[start : start + _BATCH]


def _train(model: Any, batches: Iterator[tuple[Any, Any]], steps: int) -> None:
    import torch
    from transformers import get_linear_schedule_with_warmup

    from tfgcnn.base.tf_setup import cpu_has_fast_bfloat16

    model.encoder.get_input_embeddings().requires_grad_(False)
    groups = [
        {"params": model.encoder.parameters(), "lr": _RATE},
        {"params": model.head.parameters(), "lr": _HEAD_RATE},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, int(_WARM_UP * steps), steps)
    model.train()
    for inputs, wanted in batches:
        with torch.autocast("cpu", torch.bfloat16, cpu_has_fast_bfloat16()):
            vectors = model.embed(*inputs)
        torch.nn.functional.cross_entropy(model.head(vectors.float()), wanted).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def load(path: Path) -> Model:
    from tokenizers import Tokenizer

    from tfgcnn.inference.runtime import onnxruntime

    tokenizer = Tokenizer.from_file(str(path.with_name("tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = np.array(json.loads(path.with_name("labels.json").read_text()))

    def call(texts: list[str]) -> np.ndarray:
        best, by_length = np.zeros(len(texts), int), np.argsort([len(text) for text in texts])
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            rows = by_length[start : start + _TEXTS_AT_ONCE]
            encoded = tokenizer.encode_batch([texts[row] for row in rows])
            inputs = {
                "ids": np.array([one.ids for one in encoded]),
                "mask": np.array([one.attention_mask for one in encoded]),
            }
            best[rows] = session.run(None, inputs)[0].argmax(axis=1)
        return best

    return Model(call, names.take)
