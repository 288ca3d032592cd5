"""A run's policy as one file that needs neither this package nor the environment."""

import json
import logging
import warnings
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import replacing
from vrail_pl._utils.text import one_line
from vrail_pl.features.actions import Actions
from vrail_pl.features.task import MASK
from vrail_pl.runs.export_inputs import BatchReader
from vrail_pl.runs.export_values import agent_module, potential_module
from vrail_pl.runs.run import Run

OUTPUTS = "action", "q_values"
_EXAMPLE_BATCH = 3  # torch.export takes a size of one for a constant.


class PolicyModule(nn.Module):
    """From raw observations, and then a mask, to the greedy action and the unshaped values.

    Args:
        run: A trained run.
        mask: Whether a mask is the last input. None takes one if training did.
    """

    env_actions: Tensor
    options: Tensor

    def __init__(self, run: Run, mask: bool | None) -> None:
        super().__init__()
        task = run.task
        if task.normalized_by:
            raise InputError(
                f"The policy reads observations under the statistics of {task.normalized_by}, "
                "through wrappers that cannot be exported. Train without them: the agent scales "
                "its inputs itself, and that is exported."
            )
        self.reader, self.agent = BatchReader(task), agent_module(run.agent)
        self.potential = potential_module(run.loop)
        leaves, actions = self.reader.leaves, task.actions
        self.observed_masks = [n for n, x in enumerate(leaves) if x.path[:1] == (MASK,)]
        if not task.masked or mask is not None:
            self.observed_masks = []
        self.takes_mask = task.masked and not self.observed_masks if mask is None else mask
        self.register_buffer("env_actions", torch.from_numpy(_env_actions(actions)))
        # The flags that allow each action, in a mask with one for each option of each choice.
        options = np.indices(actions.sizes).reshape(len(actions.sizes), -1).T
        options += np.cumsum([0, *actions.sizes[:-1]])
        self.register_buffer("options", torch.from_numpy(options.copy()))
        self.n_options = sum(actions.sizes) if len(actions.sizes) > 1 else None

    def examples(self) -> dict[str, Tensor]:
        """A batch for each input, by name."""
        names, examples = self.reader.names, self.reader.examples(_EXAMPLE_BATCH)
        if self.takes_mask:
            names.append("mask")
            examples.append(torch.ones(_EXAMPLE_BATCH, len(self.env_actions), dtype=torch.bool))
        # A key of the observation may be called as an output or the mask is.
        taken = {*OUTPUTS, *names[len(self.reader.leaves) :]}
        for n, name in enumerate(self.reader.names):
            names[n] = f"obs.{name}" if name in taken else name
        return dict(zip(names, examples, strict=True))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        values, images = self.reader(inputs[: len(self.reader.leaves)])
        allowed = self._allowed(inputs)
        if allowed is not None:
            allowed = allowed | ~allowed.any(dim=1, keepdim=True)
        # The action comes from the scores, as adding Φ would round their differences.
        scores, shaped = self.agent(values, images, allowed)
        scores = scores if allowed is None else scores.masked_fill(~allowed, -torch.inf)
        action = self.env_actions.index_select(0, scores.argmax(dim=1))
        return action, shaped.float() + self.potential(values).float()[:, None]

    def _allowed(self, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if not self.observed_masks:
            return inputs[-1] if self.takes_mask else None
        parts = [
            inputs[n][:, -1] if self.reader.history > 1 else inputs[n] for n in self.observed_masks
        ]
        flags = torch.cat([part.float().flatten(1) != 0 for part in parts], dim=1)
        return flags[:, self.options].all(dim=2) if flags.shape[1] == self.n_options else flags


def _env_actions(actions: Actions) -> np.ndarray:
    """Each action as `env.step` takes it. A tuple's or dict's entries are put end to end."""

    def flat(action: Any) -> np.ndarray:
        parts = list(action.values()) if isinstance(action, dict) else action
        return (
            np.hstack(list(map(flat, parts)))
            if isinstance(parts, list | tuple)
            else np.ravel(parts)
        )

    chosen = map(actions.for_env, range(actions.n))
    return np.array(list(map(flat, chosen) if actions.parts else chosen), np.int64)


def export(run: Run, path: str | PathLike[str], *, mask: bool | None = None) -> dict[str, str]:
    """Write a run's greedy policy to a file, and return its inputs' and outputs' types by name.

    Args:
        run: A trained run.
        path: Ends in `.onnx` for an ONNX model, or `.pt2` for a `torch.export` program.
        mask: Whether it takes an action mask. The default is as the run was trained.
    """
    path = Path(path)
    write = {".onnx": _write_onnx, ".pt2": _write_program}.get(path.suffix)
    if write is None:
        raise InputError(f"{path} must end in .onnx or .pt2.")
    if write is _write_onnx and not find_spec("onnxscript"):
        raise InputError("Exporting to ONNX needs more packages: install vrail-pl[export].")
    policy = PolicyModule(run, mask).eval().requires_grad_(False)
    examples = policy.examples()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        write(_traced(policy, examples), list(examples), _sentences(policy), partial)
    tensors = examples | dict(zip(OUTPUTS, policy(*examples.values()), strict=True))
    return {
        f"{'Input' if name in examples else 'Output'} {name}": "{} [{}]".format(
            str(x.dtype).removeprefix("torch."), ", ".join(map(str, ["batch", *x.shape[1:]]))
        )
        for name, x in tensors.items()
    }


def _traced(policy: PolicyModule, examples: dict[str, Tensor]) -> torch.export.ExportedProgram:
    batches = ({0: torch.export.Dim("batch")},) * len(examples)
    try:
        return torch.export.export(policy, tuple(examples.values()), dynamic_shapes=(batches,))
    except Exception as error:
        raise InputError(f"torch.export cannot follow the policy: {one_line(error)}") from error


def _sentences(policy: PolicyModule) -> str:
    """For each input that stands for a text, the texts in the order of their numbers."""
    named = zip(policy.reader.names, policy.reader.leaves, strict=True)
    return json.dumps({name: leaf.sentences for name, leaf in named if leaf.sentences})


def _write_onnx(program: Any, names: list[str], sentences: str, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists torchvision's operators.
    exported = torch.onnx.export(program, input_names=names, output_names=OUTPUTS, verbose=False)
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, which hold local paths.
    model.metadata_props.add(key="sentences", value=sentences)
    path.write_bytes(model.SerializeToString())


def _write_program(program: Any, names: list[str], sentences: str, path: Path) -> None:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds local paths.
    with path.open("wb") as file:
        extras = {"inputs": json.dumps(names), "sentences": sentences}
        torch.export.save(program, file, extra_files=extras)
