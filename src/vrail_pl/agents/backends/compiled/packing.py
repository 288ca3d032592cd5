"""Laying a torch MLP out in the memory that the kernels work on."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.jit import handle
from vrail_pl.agents.backends.compiled.layout import LAYER, SECOND_MOMENT, Mlp
from vrail_pl.agents.backends.compiled.normalisation import EPS
from vrail_pl.agents.backends.compiled.simd import LANES
from vrail_pl.agents.inputs import Inputs
from vrail_pl.agents.networks import Dueling

_CACHE_LINE = 16  # float32s
_FEWEST_WITH_BACKGROUND = 16  # categorical features


def is_packable(network: nn.Module) -> bool:
    """Whether this is a ReLU MLP in float32 on the CPU, with all of it trained.

    Every hidden layer may have a plain `LayerNorm` before its ReLU, or none may.
    """
    if type(network) is not nn.Sequential:
        return False
    kinds = [type(module) for module in network]
    if kinds[-1:] == [Dueling]:
        kinds.pop()
    norms = [module for module in network if isinstance(module, nn.LayerNorm)]
    block = [nn.Linear, nn.LayerNorm, nn.ReLU] if norms else [nn.Linear, nn.ReLU]
    depth, parameters = len(kinds) // len(block), list(network.parameters())
    return (
        kinds == [*block * depth, nn.Linear]
        and depth > 0
        and all(norm.eps == EPS and not norm.elementwise_affine for norm in norms)
        and len(parameters) == 2 * (depth + 1)
        and all(p.is_cpu and p.dtype == torch.float32 and p.requires_grad for p in parameters)
    )


class PackedMlp:
    """Tensors are copied in and out rather than shared, so no view of them can go stale."""

    def __init__(self, network: nn.Sequential, inputs: Inputs, batch_size: int) -> None:
        linears = [module for module in network if isinstance(module, nn.Linear)]
        continuous = np.flatnonzero(inputs.counts == 0)
        # Continuous inputs come first, so that they make one matrix.
        is_one_hot = np.repeat(inputs.counts > 0, np.maximum(inputs.counts, 1))
        self._input_order = np.argsort(is_one_hot, kind="stable")

        normalised = isinstance(network[1], nn.LayerNorm)
        self._used = 0
        layers = np.zeros(len(linears), LAYER)
        for layer, linear in zip(layers, linears, strict=True):
            layer["inputs"], layer["outputs"] = linear.in_features, linear.out_features
            layer["step"] = _row_step(linear.out_features)
            layer["weights"] = self._reserve((linear.in_features + 1) * layer["step"])
            layer["bias"] = layer["weights"] + linear.in_features * layer["step"]
        layers[0]["inputs"] = len(continuous)
        # The last layer is transposed in whole squares, which must stay inside its own copy.
        head_step = _round_up(linears[-1].in_features + 1, LANES)
        self._reserve((head_step - linears[-1].in_features - 1) * layers[-1]["step"])
        blank_row = -(-self._used // layers[0]["step"])  # It stays zero in every copy.
        self._reserve((blank_row + 1) * layers[0]["step"] - self._used)
        size, batch_size = self._used, _round_up(batch_size, LANES)
        self._reserve(SECOND_MOMENT * size)
        source = self._reserve(batch_size * len(continuous)), len(continuous)
        for layer in layers:
            layer["source"], layer["source_step"] = source
            layer["activations"] = self._reserve(batch_size * layer["step"])
            has_sums = self._reserve(batch_size * layer["step"]) if normalised else None
            layer["sums"] = has_sums or layer["activations"]
            layer["gains"], layer["used"] = map(self._reserve, (batch_size, layer["step"]))
            layer["deltas"] = self._reserve(batch_size * layer["step"])
            source = layer["activations"], layer["step"]
        steps = layers["step"]
        zeros, one = self._reserve(steps.max()), self._reserve(1)
        transposed = self._reserve(max(steps[:-1] * steps[1:]))
        head, head_gradient = (self._reserve(steps[-1] * head_step) for _ in range(2))
        per_row = self._reserve(batch_size), self._reserve(batch_size)
        memory = torch.zeros(self._used, dtype=torch.float32).numpy()  # torch aligns to cache lines
        memory[one] = 1
        for layer in layers:
            memory[layer["used"] :][: layer["outputs"]] = 1

        self.mlp = Mlp(
            memory=memory,
            layers=layers,
            size=size,
            zeros=zeros,
            one=one,
            transposed=transposed,
            head=head,
            head_gradient=head_gradient,
            head_step=head_step,
            per_row=per_row,
            normalised=normalised,
            dueling=isinstance(network[-1], Dueling),
            continuous=continuous,
            center=inputs.scaling.center,
            scale=inputs.scaling.scale,
            **_category_tables(inputs.counts, batch_size, int(blank_row)),
        )
        self.handle = handle(self.mlp)
        self._views = [list(self._views_of(copy)) for copy in range(SECOND_MOMENT + 1)]

    def load(self, copy: int, tensors: Iterable[torch.Tensor]) -> None:
        """Copy in one tensor for each of the network's parameters."""
        arrays = [tensor.detach().numpy() for tensor in tensors]
        arrays[0] = arrays[0][:, self._input_order]
        for view, array in zip(self._views[copy], arrays, strict=True):
            view[...] = array

    def unload(self, copy: int, tensors: Iterable[torch.Tensor]) -> None:
        for number, (view, tensor) in enumerate(zip(self._views[copy], tensors, strict=True)):
            tensor.detach().numpy()[..., self._input_order if number == 0 else slice(None)] = view

    def _reserve(self, floats: int) -> int:
        first = self._used
        self._used += _round_up(int(floats), _CACHE_LINE)
        return first

    def _views_of(self, copy: int) -> Iterator[np.ndarray]:
        memory = self.mlp.memory[copy * self.mlp.size :]
        for layer in self.mlp.layers:
            block = memory[layer["weights"] : layer["bias"] + layer["step"]]
            rows = block.reshape(-1, layer["step"])[:, : layer["outputs"]]
            yield rows[:-1].T
            yield rows[-1]


def _category_tables(counts: np.ndarray, batch_size: int, blank_row: int) -> dict[str, Any]:
    """The fields of `Mlp` that say which rows of weights the categories select."""
    categorical = np.flatnonzero(counts)
    bounds = len(counts) - len(categorical) + np.cumsum([0, *counts[categorical]])
    has_background = len(categorical) >= _FEWEST_WITH_BACKGROUND
    first_rows, skipped = np.full((2, _round_up(len(counts), LANES)), np.inf, np.float32)
    first_rows[categorical], skipped[categorical] = bounds[:-1], 0 if has_background else -1
    replaced = np.full(bounds[-1], blank_row, np.int64)
    if has_background:
        replaced[bounds[0] :] = np.repeat(bounds[:-1], counts[categorical])
    return {
        "has_categories": len(categorical) > 0,
        "first_rows": first_rows,
        "skipped_labels": skipped,
        "background_rows": bounds[0 if has_background else -1 :].astype(np.int64),
        "replaced_rows": replaced,
        "selected": np.zeros(batch_size * len(categorical) + LANES, np.float32),
        "selected_ends": np.zeros(batch_size + 1, np.int64),
    }


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _row_step(width: int) -> int:
    step = _round_up(width, LANES)
    # Rows a large power of two apart would compete for the same few cache sets.
    return step + _CACHE_LINE if step % 128 == 0 else step
