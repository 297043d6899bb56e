"""TextCNN in tuned PyTorch: length buckets, sparse embedding updates and fused Adam.

The third argument picks the convolution's memory layout, since which is faster depends on the CPU.
"""

import sys
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from benchmarks import peer


class TextCNN(nn.Module):
    def __init__(self, job: peer.Job, channels_last: bool) -> None:
        super().__init__()
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.embedding = nn.Embedding(job.vocabulary_size, peer.EMBEDDING_DIM, 0, sparse=True)
        nn.init.uniform_(self.embedding.weight[1:], -0.05, 0.05)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(peer.EMBEDDING_DIM, peer.NUM_FILTERS, (1, width))
            for width in peer.FILTER_SIZES
        ).to(memory_format=self.layout)
        self.dropout = nn.Dropout(peer.DROPOUT)
        self.output = nn.Linear(peer.NUM_FILTERS * len(peer.FILTER_SIZES), job.classes)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.embedding(ids).transpose(1, 2).unsqueeze(2)
        vectors = vectors.contiguous(memory_format=self.layout)
        pooled = [layer(vectors).squeeze(2).max(dim=2).values for layer in self.convolutions]
        return self.output(self.dropout(torch.cat(pooled, dim=1).relu()))


def batches(
    ids: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Sorts the whole epoch by length, which pads as little as can be."""
    lengths = np.count_nonzero(ids, axis=1)
    order = random.permutation(len(ids))
    order = order[np.argsort(lengths[order], kind="stable")]
    for start in random.permutation(np.arange(0, len(ids), peer.BATCH_SIZE)):
        rows = order[start : start + peer.BATCH_SIZE]
        longest = max(lengths[rows].max(), *peer.FILTER_SIZES)
        yield torch.from_numpy(ids[rows, :longest]).long(), torch.from_numpy(labels[rows]).long()


def main() -> None:
    job, clock, random = peer.job_from_arguments(), peer.Clock(), np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    model = TextCNN(job, channels_last=sys.argv[3] == "channels_last")
    dense = [*model.convolutions.parameters(), *model.output.parameters()]
    optimizers = [
        torch.optim.SparseAdam(model.embedding.parameters(), peer.LEARNING_RATE),
        torch.optim.Adam(dense, peer.LEARNING_RATE, fused=True),
    ]
    for _ in range(job.epochs):
        for ids, labels in batches(job.ids, job.labels, random):
            nn.functional.cross_entropy(model(ids), labels).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            clock.step_ended(len(ids))
    model.eval()
    with torch.no_grad():
        valid = batches(job.valid_ids, job.valid_labels, random)
        right = sum(int((model(ids).argmax(dim=1) == labels).sum()) for ids, labels in valid)
    parameters = sum(weight.numel() for weight in model.parameters())
    clock.report(job, parameters, right / len(job.valid_ids))


if __name__ == "__main__":
    main()
