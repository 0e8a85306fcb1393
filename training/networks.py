"""The engine's networks in PyTorch, to fit them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from rtbss.kernels import network


class Recurrent(NamedTuple):
    units: int


class Network(nn.Module):
    """At first it gives `start`, if any, whatever its inputs.

    It standardises its inputs while it learns, and `save` folds that into the first layer. The
    saved outputs are multiplied by `gains`, and then get `offsets`.
    """

    def __init__(self, inputs, hidden, outputs, start=0, offsets=0, gains=1):
        super().__init__()
        self.inputs, self.outputs, self._offsets, self._fresh = inputs, outputs, offsets, True
        self._gains = gains
        self.register_buffer("mean", torch.zeros(len(inputs)))
        self.register_buffer("scale", torch.ones(len(inputs)))
        self.layers, size = nn.ModuleList(), len(inputs)
        for layer in (*hidden, len(outputs)):
            if isinstance(layer, Recurrent):
                self.layers.append(nn.GRU(size, size := layer.units, batch_first=True))
            else:
                self.layers.append(nn.Linear(size, size := layer))
        if start is not None:
            self.layers[-1].weight.data[:] = 0
            self.layers[-1].bias.data[:] = torch.tensor(start)

    @property
    def is_recurrent(self):
        return any(isinstance(layer, nn.GRU) for layer in self.layers)

    def standardise(self, examples):
        """Only the first examples count: later ones would undo what it has learned."""
        if self._fresh:
            self.mean, self.scale = examples.mean(0), 1 / (examples.std(0) + 0.05)
            self._fresh = False

    def forward(self, x, running=None, chunks=1):
        """For a recurrent one, `x` is (sequences, frames, inputs).

        Its state moves only in the frames in which it is `running`, as in the engine. Cut into
        `chunks` that each start afresh, a sequence is quicker to fit.
        """
        if self.is_recurrent and running is not None:
            order = running.logical_not().argsort(dim=1, stable=True)[..., None]
            packed = x.take_along_dim(order, 1).reshape(len(x) * chunks, -1, x.shape[-1])
            return self(packed).reshape(*x.shape[:2], -1).take_along_dim(order.argsort(1), 1)
        if running is not None:
            return x.new_zeros(*running.shape, len(self.outputs), dtype=self.mean.dtype).index_put(
                (running,), self(x[running])
            )
        if self.is_recurrent and x.ndim != 3:
            raise ValueError("a recurrent network is fitted on sequences, and these are samples")
        x = (x - self.mean) * self.scale
        for layer in self.layers[:-1]:
            x = layer(x)[0] if isinstance(layer, nn.GRU) else layer(x).relu_()
        return self.layers[-1](x)

    @torch.no_grad()
    def save(self, path):
        layers = []
        for layer in self.layers:
            if isinstance(layer, nn.GRU):
                layers.append(("linear", layer.weight_ih_l0, layer.bias_ih_l0))
                layers.append(("recurrent", layer.weight_hh_l0, layer.bias_hh_l0))
            else:
                kind = "linear" if layer is self.layers[-1] else "rectified"
                layers.append((kind, layer.weight, layer.bias))
        layers = [(kind, torch.column_stack(parts)) for kind, *parts in layers]
        first, last = layers[0][1], layers[-1][1]
        first[:, :-1] *= self.scale
        first[:, -1] -= first[:, :-1] @ self.mean
        last *= torch.tensor(self._gains).reshape(-1, 1)
        last[:, -1] += torch.tensor(self._offsets)
        network.save(path, self.inputs, self.outputs, [(k, matrix.numpy()) for k, matrix in layers])


def fit(modules, loss, steps, rate, decay=0.0):
    """`loss()` draws a batch."""
    parameters = list(nn.ModuleList(modules).parameters())
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, total_steps=steps, pct_start=0.1, cycle_momentum=False
    )
    losses = []
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        value = loss()
        value.backward()
        if nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            optimiser.step()
            losses.append(value.item())
        schedule.step()
        if step % (steps // 5) == 0:
            print(f"step {step}: loss {np.mean(losses[-steps // 5 :]):.4f}", flush=True)


def surprise(log_odds, truth):
    """The cross-entropy of each output, which is log2 of some odds."""
    bce = nn.functional.binary_cross_entropy_with_logits
    return bce(log_odds * np.log(2), truth.float(), reduction="none")


def lateness(found, costs):
    """Its cost, from the best natural log odds before each deadline: -20 or less if none."""
    late = (nn.functional.softplus(-found) - nn.functional.softplus(-found - 5)) * (found > -19)
    return late @ torch.tensor(costs)
