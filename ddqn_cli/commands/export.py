"""`ddqn export`: a policy for use without this package."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.actor import q_values
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.fields import applied, parse
from ddqn_cli.config.overrides import read_overrides
from ddqn_cli.config.settings import ExportSettings
from ddqn_cli.config.units import format_bytes
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.errors import DdqnError, UsageError, require_extra
from ddqn_cli.files import check_output, write_atomically
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.training.build import load_network
from ddqn_cli.training.code_hashes import check_code
from ddqn_cli.types import Array, State, TaskSpec

INPUT, OUTPUTS = "observation", ["action", "q_values"]
_OPSET = 18
_METADATA_VERSION = 1
MARK = b"action_meanings"  # in every export


def export(path: Path, overrides: Sequence[str] = ()) -> None:
    options = parse(ExportSettings, applied(read_overrides(overrides), {}))
    output = Path(options.output or "")
    if output.suffix.lower() != ".onnx":
        raise UsageError("Name the file to write, ending in .onnx, as in output=policy.onnx.")
    check_output(output, "output", MARK)
    require_extra("export", "ddqn export")
    weights, terminal = find_weights(path), Terminal()
    check_code(weights, weights.env, options.trust, terminal)
    task = task_spec(weights.env)
    data = to_onnx(load_network(weights, task, "cpu"), task, weights)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, data)
    terminal.info(
        f"Wrote {output} ({format_bytes(len(data))}) from {weights.path}, after {weights.frames:,} "
        f"frames.\nIt takes `{INPUT}` and gives `{OUTPUTS[0]}` and `{OUTPUTS[1]}`. Its metadata "
        "has the preprocessing and the actions."
    )


def to_onnx(network: QNetwork, task: TaskSpec, weights: Weights) -> bytes:
    """The file, after ONNX Runtime has given the same values as the network."""
    import onnx
    import onnxruntime

    stacked = not weights.env.id or task.frame_stack > 1
    shape = (task.frame_stack, *task.frame_shape) if stacked else task.frame_shape
    obs = _samples(task, (5, *shape))
    try:
        with _quietly():
            program = torch.onnx.export(
                _Policy(network, stacked).eval(),
                (torch.from_numpy(obs[:3]),),
                input_names=[INPUT],
                output_names=OUTPUTS,
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
        for node in model.graph.node:
            del node.metadata_props[:]  # stack traces, with the paths of this machine
        onnx.helper.set_model_props(model, _metadata(task, weights, shape))
        data: bytes = model.SerializeToString()
        session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
        theirs = np.concatenate([session.run(OUTPUTS, {INPUT: x})[1] for x in (obs[:1], obs[1:])])
    except Exception as error:  # the exporter has many kinds, and a user's network may cause any
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise DdqnError(
            f"PyTorch cannot export this network: {cause} It must take any batch size, and have "
            "no branches that depend on values."
        ) from error

    ours = q_values(network, np.moveaxis(obs, 1, -1) if stacked else obs[..., None])
    if (gap := np.abs(ours - theirs).max()) > 1e-3 * (1 + np.abs(ours).max()):
        raise DdqnError(f"The export's Q-values are off by up to {gap:.3g}, so it was not saved.")
    return data


class _Policy(nn.Module):
    def __init__(self, network: QNetwork, stacked: bool) -> None:
        super().__init__()
        self.network, self._stacked = network, stacked

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        obs = observation.movedim(1, -1) if self._stacked else observation.unsqueeze(-1)
        values = self.network(self.network.input.scale(obs.float().clone()))
        return values.argmax(dim=1), values


def _samples(task: TaskSpec, shape: tuple[int, ...]) -> Array:
    rng = np.random.default_rng(0)
    if task.dtype == "uint8":
        return rng.integers(256, size=shape, dtype=np.uint8)
    return rng.standard_normal(shape, np.float32)


def _metadata(task: TaskSpec, weights: Weights, shape: tuple[int, ...]) -> dict[str, str]:
    env = weights.eval_env
    preprocessing: State = {"shape": shape, "dtype": task.dtype, "grayscale": env.view == "screen"}
    preprocessing |= {key: value for key, value in env.rules.items() if key != "game"}
    return {
        "format_version": str(_METADATA_VERSION),
        "game": env.name,
        "frames": str(weights.frames),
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
