"""A naive implementation of the method: python plain_torch.py TRIPLES_FILE

Padded batches, a loop over memory slots, and every negative encoded. Prints examples per second.
"""

import sys
import time
from collections import defaultdict
from itertools import count
from typing import Any

import pyarrow.parquet as pq
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

DIMENSION, BATCH_SIZE, TIMED_STEPS, WARM_UP_STEPS, MAX_WORDS = 64, 128, 20, 2, 12
Rows = list[dict[str, Any]]


class Network(nn.Module):
    """The memory network over the vocabulary `word_ids`, trained with a hinge loss."""

    def __init__(self, word_ids: dict[str, int]) -> None:
        super().__init__()
        self.word_ids = word_ids
        self.embedding = nn.Embedding(len(word_ids) + 1, DIMENSION, padding_idx=0)
        self.gru = nn.GRU(DIMENSION, DIMENSION, batch_first=True)
        self.write, self.combine = (
            nn.Linear(2 * DIMENSION + 1, DIMENSION),
            nn.Linear(2 * DIMENSION, DIMENSION),
        )
        self.attend, self.energy = nn.Linear(2 * DIMENSION, DIMENSION), nn.Linear(DIMENSION, 1)

    def encode_texts(self, texts: list[str]) -> Tensor:
        """Return the GRU's last state for each of `texts`, of shape (texts, DIMENSION)."""
        words = [
            [self.word_ids[word] for word in text.split()[:MAX_WORDS]] or [0] for text in texts
        ]
        padded = pad_sequence(list(map(torch.tensor, words)), batch_first=True)
        states = self.gru(self.embedding(padded))[0]
        return states[range(len(texts)), [len(token_ids) - 1 for token_ids in words]]

    def forward(self, rows: Rows) -> Tensor:
        """Return the mean hinge loss of the triples in `rows`."""
        query, slots, energies = self.encode_texts([row["query"] for row in rows]), [], []
        padding_item = {"query": "", "action": "", "signal": 0.0}
        for index in range(max(len(row["memory"]) for row in rows) or 1):
            items = [
                row["memory"][index] if index < len(row["memory"]) else padding_item for row in rows
            ]
            field_vectors = [
                self.encode_texts([item[field] for item in items]) for field in ("query", "action")
            ]
            signals = torch.tensor([[item["signal"]] for item in items])
            slots.append(self.write(torch.cat([*field_vectors, signals], 1)).tanh())
            energy = self.energy(self.attend(torch.cat([query, slots[-1]], 1)).tanh())
            energies.append(energy.masked_fill(signals == 0, -1e4))
        memory_output = (torch.stack(energies).softmax(0) * torch.stack(slots)).sum(0)
        context = self.combine(torch.cat([query, memory_output], 1)).tanh()
        pairs = [
            (index, negative)
            for index, row in enumerate(rows)
            for negative in row["random_negatives"] + row["hard_negatives"]
        ]
        row_indices, negatives = map(list, zip(*pairs, strict=True))
        positive = (context * self.encode_texts([row["positive"] for row in rows])).sum(1)
        negative = (context[row_indices] * self.encode_texts(negatives)).sum(1)
        return (0.1 - positive[row_indices] + negative).relu().mean()


def main(file: str) -> None:
    """Train on the triples in `file`, and print the examples per second."""
    table = pq.read_table(file)
    rows = table.take(
        torch.randperm(len(table))[: BATCH_SIZE * (WARM_UP_STEPS + TIMED_STEPS)].numpy()
    ).to_pylist()
    word_ids: dict[str, int] = defaultdict(count(1).__next__)
    for row in rows:
        memory_texts = [item[field] for item in row["memory"] for field in ("query", "action")]
        other_texts = [
            row["query"],
            row["positive"],
            *row["random_negatives"],
            *row["hard_negatives"],
        ]
        for word in " ".join(memory_texts + other_texts).split():
            word_ids[word]
    network = Network(word_ids)
    optimizer = torch.optim.AdamW(network.parameters())
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        if step == WARM_UP_STEPS:
            start = time.perf_counter()
        optimizer.zero_grad()
        network(rows[step * BATCH_SIZE : (step + 1) * BATCH_SIZE]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
    print(TIMED_STEPS * BATCH_SIZE / (time.perf_counter() - start))


if __name__ == "__main__":
    main(sys.argv[1])
