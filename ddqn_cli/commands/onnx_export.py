"""A policy as one ONNX file, from a task's observation to its action. Shapes: B batch."""

import json
import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ddqn_cli.agent.inputs import JoinedScaling
from ddqn_cli.agent.memory import with_reward, with_step
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.commands.onnx_encoding import checked, entries_of, mask_encoder
from ddqn_cli.commands.onnx_interface import Input, Interface
from ddqn_cli.commands.onnx_words import add_words, spelled
from ddqn_cli.config.secrets import redacted
from ddqn_cli.envs.spaces import Path
from ddqn_cli.errors import DdqnError
from ddqn_cli.files import SEAL
from ddqn_cli.runs.weights import Weights
from ddqn_cli.types import Array, State

_OPSET = 18
_METADATA_VERSION = 2
_SAMPLES = 5
_LARGEST_SAMPLE = 1e4  # many spaces declare the largest float as their bound


def to_onnx(network: QNetwork, interface: Interface, weights: Weights) -> bytes:
    """The file, after ONNX Runtime has done with it what the real policy does."""
    import onnx
    import onnxruntime

    samples = {at: _sampled(x, at in interface.flags) for at, x in interface.inputs.items()}
    feed = {interface.inputs[path].name: x for path, x in samples.items()}
    if network.memory:
        feed |= zip(interface.memory_inputs, _sampled_past(network), strict=True)
    try:
        model = _traced(_Policy(network, interface).eval(), feed)
        _name_ends(model.graph, list(feed), interface.outputs)
        add_words(model, interface.ends)
        samples = {at: spelled(interface.inputs[at].space, x) for at, x in samples.items()}
        feed |= {interface.inputs[path].name: x for path, x in samples.items()}
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        feeds = ({name: x[rows] for name, x in feed.items()} for rows in np.s_[:1, 1:])
        runs = [session.run(None, each) for each in feeds]
    except Exception as error:  # the exporter has many kinds, and a user's network may cause any
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise DdqnError(
            f"PyTorch cannot export this network: {cause} It must take any batch size, and have "
            "no branches that depend on values."
        ) from error
    results = [np.concatenate(each) for each in zip(*runs, strict=True)]
    if what := _difference(network, interface, samples, results):
        raise DdqnError(f"The export's {what} differ from the policy's, so it was not saved.")
    del model.graph.output[len(interface.outputs) :]
    onnx.helper.set_model_props(model, _metadata(interface, weights))
    return model.SerializeToString()


class _Policy(nn.Module):
    """After the interface's outputs come the frames [B, stack, ...], which only the check reads."""

    def __init__(self, network: QNetwork, interface: Interface) -> None:
        super().__init__()
        self.policy, self._interface = GreedyPolicy(network), interface
        self._legal = mask_encoder(interface.mask, interface.choices) if interface.mask else None

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        interface, network = self._interface, self.policy.network
        task, scaling = network.task, network.input
        stacks = {
            path: x if each.stack > 1 else x.unsqueeze(1)
            for (path, each), x in zip(interface.inputs.items(), tensors, strict=False)
        }
        singly = {path: stacks[path].flatten(0, 1) for path in interface.seen}
        frames = [x(singly).unflatten(0, (-1, interface.stack)) for x in interface.encoders]
        parts = [
            x.movedim(1, -1).reshape(-1, *part.obs_shape)
            for x, part in zip(frames, task.parts or [task], strict=True)
        ]
        scaled = scaling.join(*parts) if isinstance(scaling, JoinedScaling) else scaling(*parts)
        newest_flags = [stacks[path][:, -1] for path in interface.flags]
        legal = self._legal(newest_flags) if self._legal else None
        memory = self._paid(*tensors[-2:]) if interface.remembers else None
        values, memory, _ = self.policy.of_scaled(scaled, legal, memory)
        is_finite = torch.cat([x.float().flatten(1) for x in parts], dim=1).isfinite().all(dim=1)
        best = network.choices.best(values)
        action = checked(best, is_finite[:, None] if task.choices else is_finite, len(task.actions))
        outputs = [action, values, *(decode(action) for decode in interface.decoders.values())]
        if interface.remembers:
            outputs.append(self._played(memory, action.unsqueeze(-1).flatten(1)))
        return *outputs, *frames

    def _paid(self, memory: Tensor, reward: Tensor) -> Tensor:
        """As `agent.memory.with_reward`."""
        reward = reward.clamp(-1, 1) if self._interface.clips_rewards else reward
        is_told = ~reward.isnan() & (memory[:, -1] == 1)
        paid = torch.stack([torch.where(is_told, reward, 0), is_told.float(), memory[:, -1]], dim=1)
        return torch.cat([memory[:, :-3], paid], dim=1)

    def _played(self, memory: Tensor, action: Tensor) -> Tensor:
        """As `agent.memory.with_step`."""
        unpaid = memory[:, -3:] + torch.tensor([0, 0, 1])
        return torch.cat([memory[:, : -3 - action.shape[1]], action.float(), unpaid], dim=1)


def _sampled_past(network: QNetwork) -> tuple[Array, Array]:
    """States and rewards: of a first step, of one whose reward is unknown, and of others."""
    assert network.memory
    rng = np.random.default_rng(0)
    states = rng.normal(size=(_SAMPLES, network.memory.size))
    states = with_step(states, network.task.random_actions(rng, _SAMPLES, None))
    rewards = rng.uniform(-1, 1, _SAMPLES).astype(np.float32)
    states[0], rewards[1] = 0, np.nan
    return states, rewards


def _sampled(each: Input, is_mask: bool) -> Array:
    each.space.seed(zlib.crc32(each.name.encode()))
    draws = np.array([each.space.sample() for _ in range(_SAMPLES * each.stack)], each.space.dtype)
    if is_mask:
        draws = (draws > 0.5).astype(draws.dtype)
    elif draws.dtype.kind == "f":
        draws = np.fmod(draws, _LARGEST_SAMPLE)
    return draws.reshape(_SAMPLES, *each.shape)


def _traced(policy: _Policy, feed: dict[str, Array]) -> Any:
    """With a prefix on every name, so that none can be a task's own."""
    import onnx.compose

    with _quietly():
        program = torch.onnx.export(
            policy,
            tuple(torch.from_numpy(x[:3]) for x in feed.values()),
            dynamic_shapes=(({0: torch.export.Dim("batch")},) * len(feed),),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = onnx.compose.add_prefix(program.model_proto, "ddqn/")
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return model


def _name_ends(graph: Any, inputs: list[str], outputs: list[str]) -> None:
    from onnx.helper import make_node

    for value, name in zip(graph.input, inputs, strict=True):
        graph.node.insert(0, make_node("Identity", [name], [value.name]))
        value.name = name
    for value, name in zip(graph.output, outputs, strict=False):
        graph.node.append(make_node("Identity", [value.name], [name]))
        value.name = name


def _difference(
    network: QNetwork, interface: Interface, samples: dict[Path, Array], results: list[Array]
) -> str | None:
    """What the graph made of the samples that the real policy does not, if anything."""
    adapter, task = interface.adapter, interface.adapter.task
    action, values, *chosen = results[: len(interface.outputs)]
    for step in range(interface.stack):
        now = {at: x[:, step] if interface.inputs[at].stack > 1 else x for at, x in samples.items()}
        batch = [_nested({at: x[row] for at, x in now.items()}) for row in range(_SAMPLES)]
        real = task.unpack(adapter.frames(batch)[0])
        theirs = [x[:, step] for x in results[len(interface.outputs) :]]
        theirs = [x.reshape(like.shape) for x, like in zip(theirs, real, strict=True)]
        if not all(map(_are_alike, theirs, real)):
            return "observations"
        # The network goes on from the graph's own frames, since a pixel may round the other way.
        own = [np.ascontiguousarray(x, like.dtype) for x, like in zip(theirs, real, strict=True)]
        packed = np.hstack([x.reshape(_SAMPLES, -1).view(np.uint8) for x in own])
        stacks = adapter.stack(packed if task.parts else own[0])
    masks = None
    if interface.mask:
        flags = np.hstack([now[path].reshape(_SAMPLES, -1) for path in interface.flags])
        given = [spaces.unflatten(interface.mask, row) for row in flags]
        masks = adapter.masks(batch, given, _SAMPLES, single=False)
    memory = with_reward(*_sampled_past(network)) if interface.remembers else None
    _, ours, memory, _ = GreedyPolicy(network).act(stacks, masks, memory)
    if not np.allclose(ours, values, rtol=0, atol=1e-3 * (1 + abs(ours[np.isfinite(ours)]).max())):
        return "Q-values"
    if interface.remembers and not np.allclose(chosen.pop(), with_step(memory, action), atol=1e-2):
        return "memories"
    best = task.best(values)
    wanted = [entries_of(x) for x in adapter.actions(best, single=False)]
    columns: list[Any] = [best, *([x[path] for x in wanted] for path in interface.decoders)]
    return None if all(map(np.array_equal, [action, *chosen], columns)) else "actions"


def _are_alike(theirs: Array, real: Array) -> bool:
    """A pixel is rounded twice, and may then be divided by 255."""
    are_pixels = real.dtype == np.uint8 and real.max() > 1
    return np.allclose(theirs.astype(float), real, rtol=1e-4, atol=2 if are_pixels else 0.01)


def _nested(entries: dict[Path, Any]) -> Any:
    if () in entries:
        return entries[()]
    keys = (path[0] for path in entries)
    return {k: _nested({at[1:]: x for at, x in entries.items() if at[0] == k}) for k in keys}


def _metadata(interface: Interface, weights: Weights) -> dict[str, str]:
    env = weights.eval_env
    preprocessing: State = {"grayscale": env.view == "screen" and not env.id}
    if whole := interface.inputs.get(()):
        preprocessing |= {"shape": whole.shape, "dtype": str(whole.space.dtype)}
    preprocessing |= {key: value for key, value in env.rules.items() if key != "game"}
    return {
        "format_version": str(_METADATA_VERSION),
        "game": env.name,
        "frames": str(weights.frames),
        "average_updates": str(weights.agent.average_updates),
        "epsilon": str(weights.eval_epsilon),
        "preprocessing": json.dumps(redacted(preprocessing)),
        "action_meanings": json.dumps(interface.adapter.task.actions),
        "checksum": SEAL,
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
