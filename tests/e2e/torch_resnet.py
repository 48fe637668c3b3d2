"""The ResNets as a PyTorch user writes them. It shares nothing with the doctor's description, so it can check that."""

from typing import Any

import torch
from torch import nn

# The first width, the blocks in each stage, and whether they are bottlenecks.
FAMILIES = {
    "resnet8": (16, [1, 1, 1], False),
    "resnet20": (16, [3, 3, 3], False),
    "resnet18": (64, [2, 2, 2, 2], False),
    "resnet50": (64, [3, 4, 6, 3], True),
}


def normalised(channels_in: int, channels: int, kernel: int, stride: int = 1) -> list[Any]:
    return [nn.Conv2d(channels_in, channels, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(channels)]


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, channels_in: int, width: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        self.channels = 4 * width if is_bottleneck else width
        if is_bottleneck:
            layers = [*normalised(channels_in, width, 1), nn.ReLU(True), *normalised(width, width, 3, stride)]
        else:
            layers = normalised(channels_in, width, 3, stride)
        self.path = nn.Sequential(*layers, nn.ReLU(True), *normalised(width, self.channels, 1 if is_bottleneck else 3))
        is_same = stride == 1 and channels_in == self.channels
        self.shortcut = nn.Sequential(*([] if is_same else normalised(channels_in, self.channels, 1, stride)))

    def forward(self, x: Any) -> Any:
        return torch.relu_(self.path(x).add_(self.shortcut(x)))


def resnet(name: str, channels_in: int) -> Any:
    channels, stages, has_bottlenecks = FAMILIES[name]
    first_width = channels
    if first_width == 64:
        layers = [*normalised(channels_in, channels, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    else:
        layers = [*normalised(channels_in, channels, 3), nn.ReLU(True)]
    for stage, blocks in enumerate(stages):
        for block in range(blocks):
            layers.append(Block(channels, first_width << stage, 2 if stage and not block else 1, has_bottlenecks))
            channels = layers[-1].channels
    head = nn.Linear(channels, 1000 if first_width == 64 else 10)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
