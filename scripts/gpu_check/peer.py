"""benchmarks/peers/torch_train.py, for a machine that has PyTorch but may lack torchvision."""

from collections import OrderedDict

import torch.nn.functional as F
import torch_train
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, window: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3, 1), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        return F.relu(y.add_(self.downsample(x)), inplace=True)


def resnet18() -> nn.Module:
    """With the ops and the tensors' names of torchvision's."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=convolution(3, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, (inputs, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{stage}"] = nn.Sequential(Residual(inputs, width), Residual(width, width))
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 10))
    return nn.Sequential(layers)


if __name__ == "__main__":
    _, batch, optimizer = torch_train.YARDSTICKS["resnet18"]
    torch_train.YARDSTICKS["resnet18"] = (resnet18, batch, optimizer)
    torch_train.main()
