"""Trains a small network with tinygrad, and prints its device, losses and weights as JSON."""

import json
import math
import random

from tinygrad import Context, Device, Tensor, TinyJit, nn

STEPS, BATCH, INPUTS, HIDDEN, CLASSES = 6, 32, 16, 32, 4

# Python draws the numbers, so that every back end starts from the same ones.
draws = random.Random(1)


def matrix(rows: int, columns: int, scale: float) -> list[list[float]]:
    return [[draws.gauss(0, scale) for _ in range(columns)] for _ in range(rows)]


def layer(inputs: int, outputs: int) -> Tensor:
    return Tensor(matrix(inputs, outputs, 1 / math.sqrt(inputs))).realize()


def main() -> None:
    samples = matrix(BATCH, INPUTS, 1)
    classes = [row.index(max(row[:CLASSES])) for row in samples]
    inputs, labels = Tensor(samples).realize(), Tensor(classes).realize()
    weights = [layer(INPUTS, HIDDEN), layer(HIDDEN, CLASSES)]
    optimizer = nn.optim.SGD(weights, lr=0.25, momentum=0.5)

    # From the third step on, tinygrad replays a recorded queue.
    def step() -> Tensor:
        optimizer.zero_grad()
        logits = (inputs @ weights[0]).tanh() @ weights[1]
        loss = logits.sparse_categorical_crossentropy(labels).backward()
        return loss.realize(*optimizer.schedule_step())

    replayed = TinyJit(step)
    with Context(TRAINING=1):
        losses = [replayed().item() for _ in range(STEPS)]
    trained = [value for weight in weights for value in weight.flatten().tolist()]
    print(json.dumps({"device": Device.DEFAULT, "losses": losses, "weights": trained}))


if __name__ == "__main__":
    main()
