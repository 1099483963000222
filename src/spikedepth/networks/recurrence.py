"""Convolutional memory cells, and the encoder that the baselines share. A state of None is all zeros."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.layers import conv

LEVELS = 3


class ConvLstm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = conv(2 * width, 4 * width)

    def forward(self, maps: Tensor, state: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """The new hidden map and cell. These, the old ones and `maps` are all (B, width, H, W)."""
        hidden, cell = state or (torch.zeros_like(maps),) * 2
        input_gate, forget_gate, output_gate, candidate = self.gates(torch.cat([maps, hidden], 1)).chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell


class ConvGru(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = conv(2 * width, 2 * width)
        self.candidate = conv(2 * width, width)
        for layer in (self.gates, self.candidate):
            assert layer.bias is not None
            nn.init.zeros_(layer.bias)
            for weight in layer.weight.detach().split(width):
                nn.init.orthogonal_(weight)

    def forward(self, maps: Tensor, state: Tensor | None) -> Tensor:
        """The new state. It, the old one and `maps` are all (B, width, H, W)."""
        state = torch.zeros_like(maps) if state is None else state
        update, reset = self.gates(torch.cat([maps, state], 1)).sigmoid().chunk(2, 1)
        return (1 - update) * state + update * self.candidate(torch.cat([maps, reset * state], 1)).tanh()


class Encoder(nn.Module):
    """A 5x5 head, then three 5x5 convolutions that each halve the size. With `lstm`, a ConvLSTM follows each."""

    def __init__(self, inputs: int, width: int, lstm: bool) -> None:
        super().__init__()
        self.head = conv(inputs, width, 5)
        self.shrinks = nn.ModuleList(conv(width << k, 2 * width << k, 5, 2) for k in range(LEVELS))
        self.cells = nn.ModuleList(ConvLstm(2 * width << k) for k in range(LEVELS * lstm))

    def forward(self, inputs: Tensor, state: Any = None) -> tuple[list[Tensor], Any]:
        """From (B, inputs, H, W): (B, width << k, H >> k, W >> k) for k from 0 to 3, and the new state."""
        maps = [F.relu(self.head(inputs.contiguous(memory_format=torch.channels_last)))]
        memory = []
        for level, shrink in enumerate(self.shrinks):
            maps.append(F.relu(shrink(maps[-1])))
            if self.cells:
                memory.append(self.cells[level](maps[-1], state[level] if state else None))
                maps[-1] = memory[-1][0]
        return maps, memory
