"""A model, a loss, a dataset and a callback in Python: gradwire run -n 2 -- python train.py"""

import gradwire as gw
import numpy as np
from numpy.typing import NDArray

data = gw.open_dataset("/usr/share/datasets/fashion-mnist")


class Net(gw.Module):
    def __init__(self) -> None:
        self.hidden = gw.Linear(784, 128)
        self.head = gw.Linear(128, 10)

    def forward(self, images: gw.Tensor) -> gw.Tensor:
        return self.head(gw.relu(self.hidden(images.flatten(1))))


class Mirrored:
    """The training images, of which a random half face the other way."""

    def __len__(self) -> int:
        return len(data.train)

    def __getitem__(self, index: int) -> tuple[NDArray[np.float32], int]:
        sample = data.train[index]
        return sample["x"][..., :: -1 if gw.uniform(1).item() < 0.5 else 1], sample["y"]


def loss(batch: gw.Batch) -> gw.Loss:
    logits = model(batch["x"])
    return gw.Loss(
        gw.cross_entropy(logits, batch["y"]), metrics={"accuracy": gw.accuracy(logits, batch["y"])}
    )


def report(epoch: gw.EpochResult) -> None:
    if world.rank == 0 and epoch.test:
        accuracy = epoch.test.metrics["accuracy"]
        print(f"epoch {epoch.epoch}: loss {epoch.train.loss:.3f}, test accuracy {accuracy:.3f}")


model = Net()
with gw.init() as world, gw.Trainer(world, model, loss, gw.AdamW(lr=1e-3)) as trainer:
    trainer.fit(Mirrored(), data.test, epochs=1, batch=128, on_epoch=report)
