"""A preset's gated language model in PyTorch, with fused AdamW and tfgcnn's adaptive softmax.

    python -m benchmarks.torch_gated_lm IDS.npy PRESET STEPS PRECISION native|taps|compiled

The last argument picks oneDNN's convolution or one product with the joined taps, since which is
faster depends on the CPU. `compiled` is the second under torch.compile, without the softmax, whose
shapes depend on the data. The first step compiles, and is not timed.
"""

import json
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tfgcnn.settings.config import resolve
from tfgcnn.settings.model_flags import ModelConfig


class Block(nn.Module):
    def __init__(self, config: ModelConfig, number: int, native: bool) -> None:
        super().__init__()
        channels = config.num_filters
        width = config.filter_sizes[number % len(config.filter_sizes)]
        self.dilation = config.dilations[number % len(config.dilations)]
        self.reach, self.config, self.native = (width - 1) * self.dilation, config, native
        self.norm = nn.LayerNorm(channels)
        if native:
            self.product = nn.Conv2d(channels, 2 * channels, (1, width), dilation=self.dilation)
            self.product.to(memory_format=torch.channels_last)
        else:
            self.product = nn.Linear(width * channels, 2 * channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        padded = functional.pad(self.norm(features), (0, 0, self.reach, 0))
        if self.native:
            products = self.product(padded.transpose(1, 2).unsqueeze(2)).squeeze(2).transpose(1, 2)
        else:
            starts = range(0, self.reach + 1, self.dilation)
            taps = [padded[:, start : start + features.shape[1]] for start in starts]
            products = self.product(torch.cat(taps, dim=-1))
        if self.config.gate == "sigmoid":
            gated = functional.glu(products)
        else:
            values, gates = products.chunk(2, dim=-1)
            gated = values * functional.silu(gates)
        return features + functional.dropout(gated, self.config.dropout)


class GatedLM(nn.Module):
    def __init__(self, config: ModelConfig, ids: int, native: bool) -> None:
        super().__init__()
        channels, self.config = config.num_filters, config
        self.bounds = [0, *(cut for cut in config.adaptive_cutoffs if 0 < cut < ids - 2), ids]
        self.table = nn.Parameter(0.05 * torch.randn(ids, channels))
        self.blocks = nn.Sequential(*(Block(config, n, native) for n in range(config.num_layers)))
        self.norm = nn.LayerNorm(channels)
        sizes = np.diff(self.bounds).tolist()
        self.clusters = nn.Parameter(0.05 * torch.randn(len(sizes) - 1, channels))
        sizes[0] += len(sizes) - 1
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes)

    def forward(self, ids: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        config = self.config
        vectors = functional.embedding(ids, self.table)
        vectors = vectors * functional.dropout(torch.ones(*ids.shape, 1), config.token_dropout)
        features = self.norm(self.blocks(functional.dropout(vectors, config.dropout)))
        features, targets = (
            functional.dropout(features, config.dropout).flatten(0, 1),
            targets.ravel(),
        )
        head, *tails = self.table.split(np.diff(self.bounds).tolist())
        cluster = torch.bucketize(targets, torch.tensor(self.bounds[1:]), right=True)
        scores = functional.linear(features, torch.cat([head, self.clusters]), self.biases[0])
        in_head = torch.where(cluster > 0, len(head) + cluster - 1, targets)
        loss = functional.cross_entropy(scores, in_head, reduction="sum")
        for number, table in enumerate(tails, 1):
            rows = torch.nonzero(cluster == number).ravel()
            # Few shapes, as in tfgcnn: oneDNN compiles anew for each. A target of -100 is ignored.
            padding = (0, -len(rows) % 32)
            in_cluster = functional.pad(targets[rows] - self.bounds[number], padding, value=-100)
            inputs = features[functional.pad(rows, padding)]
            scores = functional.linear(inputs, table, self.biases[number])
            loss = loss + functional.cross_entropy(scores, in_cluster, reduction="sum")
        return loss / len(targets)


def main() -> None:
    path, preset, steps, precision, form = sys.argv[1:]
    config, ids = resolve({"preset": preset}), torch.from_numpy(np.load(path)).long()
    training, length = config.training, config.text.seq_len
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    model = GatedLM(config.model, int(ids.max()) + 1, native=form == "native")
    if form == "compiled":
        model.blocks.compile()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.1, fused=True)
    ends = []
    for _ in range(int(steps)):
        places = torch.randint(len(ids) - length, (training.batch_size, 1)) + torch.arange(length)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            loss = model(ids[places], ids[places + 1])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), training.clip_norm, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter())
    speed = (len(ends) - 1) * training.batch_size * length / (ends[-1] - ends[0])
    parameters = sum(weight.numel() for weight in model.parameters())
    print(json.dumps({"train": {"examples_per_second": speed, "parameters": parameters}}))


if __name__ == "__main__":
    main()
