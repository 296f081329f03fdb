"""A network as one ONNX file, from a task's stacked observations to an action."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.inputs import InputScaling, JoinedScaling
from ddqn_cli.agent.losses import legal_only
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.errors import DdqnError
from ddqn_cli.runs.weights import Weights
from ddqn_cli.types import Array, State, TaskSpec

INPUT, FEATURES, MASK = "observation", "features", "action_mask"
OUTPUTS = ["action", "q_values"]
_OPSET = 18
_METADATA_VERSION = 1
MARK = b"action_meanings"  # in every export


def to_onnx(network: QNetwork, task: TaskSpec, weights: Weights) -> bytes:
    """The file, after ONNX Runtime has given the same values as the network."""
    import onnx
    import onnxruntime

    stacked = not weights.env.id or task.frame_stack > 1
    policy, inputs = _Policy(network, stacked).eval(), _sample_inputs(network, weights.env, stacked)
    batch = torch.export.Dim("batch")
    try:
        with _quietly():
            program = torch.onnx.export(
                policy,
                tuple(torch.from_numpy(x[:3]) for x in inputs.values()),
                input_names=list(inputs),
                output_names=OUTPUTS,
                dynamic_shapes=(({0: batch},) * len(inputs),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
        for node in model.graph.node:
            del node.metadata_props[:]  # stack traces, with the paths of this machine
        onnx.helper.set_model_props(model, _metadata(task, weights, inputs[INPUT]))
        data: bytes = model.SerializeToString()
        session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
        feeds = ({name: x[rows] for name, x in inputs.items()} for rows in np.s_[:1, 1:])
        theirs = np.concatenate([session.run(OUTPUTS, feed)[1] for feed in feeds])
    except Exception as error:  # the exporter has many kinds, and a user's network may cause any
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise DdqnError(
            f"PyTorch cannot export this network: {cause} It must take any batch size, and have "
            "no branches that depend on values."
        ) from error

    with torch.no_grad():
        ours = policy(*map(torch.from_numpy, inputs.values()))[1].numpy()
    largest = np.abs(ours[np.isfinite(ours)]).max()
    if not np.allclose(ours, theirs, rtol=0, atol=1e-3 * (1 + largest)):
        raise DdqnError("The export's Q-values differ from the network's, so it was not saved.")
    return data


class _Policy(nn.Module):
    def __init__(self, network: QNetwork, stacked: bool) -> None:
        super().__init__()
        self.network, self._stacked = network, stacked

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        parts = list(inputs)
        mask = parts.pop() if self.network.task.is_masked else None
        parts = [x.movedim(1, -1) if self._stacked else x.unsqueeze(-1) for x in parts]
        scaling = self.network.input
        scaled = scaling.join(*parts) if isinstance(scaling, JoinedScaling) else scaling(*parts)
        values = legal_only(self.network(scaled), mask)
        return values.argmax(dim=1), values


def input_names(task: TaskSpec) -> list[str]:
    names = [INPUT, FEATURES] if task.parts else [INPUT]
    return [*names, MASK] if task.is_masked else names


def _sample_inputs(network: QNetwork, env: EnvSettings, stacked: bool) -> dict[str, Array]:
    """Five of each, in the type and the shape that the file takes."""
    task, rng = network.task, np.random.default_rng(0)
    samples: list[Array] = []
    scalings = [x for x in network.input.modules() if isinstance(x, InputScaling)]
    for part, scaling in zip(task.parts or [task], scalings, strict=True):
        shape = (5, part.frame_stack, *part.frame_shape) if stacked else (5, *part.frame_shape)
        if part.dtype == "uint8" and (len(part.frame_shape) > 1 or env.view == "ram"):
            samples.append(rng.integers(256, size=shape, dtype=np.uint8))
        else:
            samples.append(rng.standard_normal(shape).astype(_float_for(scaling)))
    if task.is_masked:
        samples.append(np.arange(len(task.actions)) <= np.arange(5)[:, None])
    return dict(zip(input_names(task), samples, strict=True))


def _float_for(scaling: InputScaling) -> str:
    """float64 only where an input lies so far from 0 that float32 would blur its changes."""
    is_far = scaling.origin is not None and (scaling.origin * scaling.gain).abs().max() > 1000
    return "float64" if is_far else "float32"


def _metadata(task: TaskSpec, weights: Weights, obs: Array) -> dict[str, str]:
    env = weights.eval_env
    preprocessing: State = {"shape": obs.shape[1:], "dtype": obs.dtype.name}
    preprocessing["grayscale"] = env.view == "screen"
    preprocessing |= {key: value for key, value in env.rules.items() if key != "game"}
    return {
        "format_version": str(_METADATA_VERSION),
        "game": env.name,
        "frames": str(weights.frames),
        "average_updates": str(weights.agent.average_updates),
        "epsilon": str(weights.eval_epsilon),
        "preprocessing": json.dumps(preprocessing),
        "action_meanings": json.dumps(task.actions),
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own internals, and of libraries that it does not need."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
