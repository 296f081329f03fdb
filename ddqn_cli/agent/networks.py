"""The Q-network: a torso, dense layers, and a head. Shapes: B batch, A actions, N outputs each."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ddqn_cli.agent.boards import BoardDense, moves_have_places
from ddqn_cli.agent.caution import Caution
from ddqn_cli.agent.choices import make_choices
from ddqn_cli.agent.heads import make_head
from ddqn_cli.agent.inputs import BITS, InputScaling, JoinedScaling
from ddqn_cli.agent.layers import FractionEmbedding, NoisyLinear, OutputStream
from ddqn_cli.agent.linear import Linear
from ddqn_cli.agent.memory import Memory, Stretch
from ddqn_cli.agent.noise import Noise
from ddqn_cli.agent.purity import is_pure, pure
from ddqn_cli.agent.torsos import activation, initialized, make_torso
from ddqn_cli.config.settings import AgentSettings, ModelSettings
from ddqn_cli.types import TaskSpec


class Prediction(NamedTuple):
    outputs: Tensor  # [B, A, N]
    fractions: Tensor | None  # [B, N] where the outputs are quantiles
    hidden: Tensor  # [B, F], or for IQN [B * N, F]
    inputs: Tensor  # [B, F] of the dense layers

    @property
    def features(self) -> Tensor:
        """[B, F], from the last layer that the value and the advantages share."""
        if self.fractions is None:
            return self.hidden.float()
        return self.hidden.float().unflatten(0, (self.outputs.shape[0], -1)).mean(dim=1)


Seen = Tensor | Stretch  # scaled observations; with memory, along with what came before


class _Passes(NamedTuple):
    noise: Noise | None = None
    noise_per_row: bool = False
    bf16: bool = False


_passes = ContextVar("passes", default=_Passes())  # noqa: B039


@contextmanager
def passes(noise: Noise, noise_per_row: bool = False, bf16: bool = False) -> Iterator[None]:
    """Within, each pass of this thread draws anew: one noise for the batch, or one for each row.

    With `bf16` the layers compute in that, and what a pass returns is still fp32.
    """
    before = _passes.set(_Passes(noise, noise_per_row, bf16))
    try:
        yield
    finally:
        _passes.reset(before)


@pure
class QNetwork(nn.Module):
    """Q-values [B, A] are `network(network.input(obs))`, for observations [B, ..., stack].

    The two steps are separate so that a batch is scaled once for both networks. Outside
    `passes`, the network is a fixed function, with mean noise and even fractions.
    """

    def __init__(self, task: TaskSpec, model: ModelSettings, agent: AgentSettings) -> None:
        super().__init__()
        self.task = task
        self.input = (JoinedScaling if task.parts else InputScaling)(task, model)
        self.torso, features = make_torso(task.parts[0] if task.parts else task, model)
        beside = task.parts[1].input_shape[0] if task.parts else 0
        pictured, features = features, features + beside
        numbers = features if isinstance(self.torso, nn.Identity) else beside
        is_grid = model.categories and len((task.parts or [task])[0].frame_shape) > 1
        self._tallied = (task.parts or [task])[0].input_shape[0] if is_grid else 0  # planes
        self.memory = (
            Memory(task, features, numbers, self._tallied * 2**BITS) if agent.memory else None
        )
        features = self.memory.features if self.memory else features
        self._plain_input = bool(model.path)  # a user's `view` would fail on channels-last memory
        self.embedding = FractionEmbedding(features) if agent.head == "iqn" else None
        self.head, self.choices = make_head(agent), make_choices(task)
        self.gate = nn.Linear(beside, pictured) if beside and model.gated else None
        size, is_board = self.head.size, moves_have_places(task, model) and not agent.memory
        dense = partial(Dense, task=task, size=size, model=model, agent=agent)
        self.dense = BoardDense(task, size, model, dense) if is_board else dense(features)
        self.caution = Caution(features, len(task.actions)) if agent.caution else None
        self._noisy = [layer for layer in self.dense.modules() if isinstance(layer, NoisyLinear)]
        self.inspect_layers()

    @property
    def device(self) -> torch.device:
        return self.head.reward_unit.device

    def inspect_layers(self) -> None:
        """Call it again if layers or hooks may have changed."""
        self.is_pure = all(map(is_pure, self.modules()))

    def set_learning(self, is_learning: bool) -> None:
        """PyTorch's training mode, for a network to which it may matter."""
        if not self.is_pure or self.training:
            self.train(is_learning)

    def noise_sizes(self) -> dict[str, nn.Parameter]:
        """The parameters that scale the noisy layers' noise, by their names in the state."""
        named = self.dense.named_parameters("dense")
        return {name: size for name, size in named if name.endswith("_sigma")}

    def predict(self, seen: Seen) -> Prediction:
        noise, per_row, _ = _passes.get()
        with self._precision():
            inputs = self._dense_inputs(seen)
            batch = inputs.shape[0]  # `len` would fix it in an export
            for layer in self._noisy:
                layer.draw(noise, batch if per_row else 1)
            fractions = self.head.fractions(batch, noise)
            if self.embedding is None:
                hidden = self.dense.trunk(inputs)
                return Prediction(self.dense(hidden), fractions, hidden, inputs)
            hidden = self.dense.trunk(self.embedding(inputs, fractions))
            outputs = self.dense(hidden)  # [B * N, A, 1]
            outputs = outputs.view(batch, -1, outputs.shape[1]).transpose(1, 2)
            return Prediction(outputs, fractions, hidden, inputs)

    def _precision(self) -> AbstractContextManager[object]:
        if not _passes.get().bf16:
            return nullcontext()
        # PyTorch 2.7 would reuse the weights cast for a target, which pass no gradient.
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)

    def features(self, seen: Seen) -> Tensor:
        """[B, F], as an auxiliary loss is given them."""
        if self.embedding or self._noisy:
            return self.predict(seen).features
        with self._precision():
            return self.dense.trunk(self._dense_inputs(seen)).float()

    def _dense_inputs(self, seen: Seen) -> Tensor:
        if isinstance(seen, Tensor):
            return self._torso_features(seen)
        assert self.memory
        if (key := (self, self.training)) not in seen.worked_out:
            with torch.set_grad_enabled(seen.wanted is not None):  # a target's pass comes first
                seen.worked_out[key] = self.memory(self._torso_features(seen.scaled), seen.states)
        inputs = seen.worked_out[key]
        return inputs if seen.wanted is None else inputs.index_select(0, seen.wanted)

    def _torso_features(self, scaled: Tensor) -> Tensor:
        """Numbers beside a picture pass the torso by, and join its features."""
        is_plain = self._plain_input or scaled.is_mps  # where several layers get that layout wrong
        if not self.task.parts:
            return self.torso(scaled.contiguous() if is_plain else scaled)
        picture, numbers = self._apart(scaled)
        layout = torch.contiguous_format if is_plain else torch.channels_last
        features = self.torso(picture.contiguous(memory_format=layout))
        if self.gate:
            features = features * (1 + self.gate(numbers))
        return torch.cat([features, numbers], dim=1)

    def _apart(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        _, height, width = self.task.parts[0].input_shape
        pixels, numbers = scaled.tensor_split([-self.task.parts[1].input_shape[0]], dim=1)
        return pixels.unflatten(1, (height, width, -1)).permute(0, 3, 1, 2), numbers

    def remembered(self, scaled: Tensor, prediction: Prediction, state: Tensor) -> Tensor:
        """The memory's state after one step. It traces how many of each thing a grid held."""
        assert self.memory
        counts = state[:, :0]
        if self._tallied:
            counts = self.input.tallies(self._apart(scaled)[0] if self.task.parts else scaled)
        return self.memory.after(prediction.inputs, counts, state)

    def values(self, seen: Seen) -> Tensor:
        """[B, A, N], in the form in which a target takes them."""
        return self.head.values(self.predict(seen).outputs)

    def values_at(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The same [B, N] for one action each."""
        return self.head.values(self.choices.take(outputs, actions))

    def q_values(self, outputs: Tensor) -> Tensor:
        return self.head.mean(self.head.values(outputs))

    def to_choose_by(self, prediction: Prediction) -> Tensor:
        """The Q-values, lowered where a log speaks against an action."""
        q = self.q_values(prediction.outputs)
        return self.caution(q, prediction.inputs) if self.caution else q

    def forward(self, seen: Seen) -> Tensor:
        return self.to_choose_by(self.predict(seen))


@pure
class Dense(nn.Module):
    """Dense layers from features [B, F] to outputs [B, A, size]: a trunk, and then streams."""

    def __init__(
        self, features: int, task: TaskSpec, size: int, model: ModelSettings, agent: AgentSettings
    ) -> None:
        super().__init__()
        self._model, self._agent, self._size = model, agent, size
        actions, self._choices = len(task.actions), len(task.choices)
        split = agent.dueling and model.split_streams
        shared, own = ((), model.hidden) if split else (model.hidden, ())
        self.trunk, features = self._hidden(features, shared)
        self.shared_size = features
        self.actions = self._stream(features, own, actions * size, bias=not agent.shared_bias)
        self.value = self._stream(features, own, size, bias=True) if agent.dueling else None
        self.shared_bias = nn.Parameter(torch.zeros(1)) if agent.shared_bias else None

    def forward(self, features: Tensor) -> Tensor:
        """The outputs, from what `trunk` has made of the features."""
        outputs = self.actions(features).unflatten(1, (-1, self._size))
        if self._choices:  # their advantages add up
            outputs = outputs / self._choices
        if self.value is not None:
            outputs = dueling(self.value(features).unsqueeze(1), outputs)
        return outputs if self.shared_bias is None else outputs + self.shared_bias

    @torch.no_grad()
    def remap_outputs(self, matrix: Tensor, offset: Tensor) -> None:
        """Change the last layers, so that each action's outputs become `matrix @ old + offset`."""
        for stream in filter(None, (self.actions, self.value)):
            for name, weight in stream[-1].named_parameters():
                by_action = weight.view(len(weight) // self._size, self._size, -1)
                by_action.copy_(matrix @ by_action)
                if name == "bias":  # dueling centres the advantages, so it counts only once
                    by_action += offset[:, None]

    def _linear(self, inputs: int, outputs: int, bias: bool = True) -> nn.Module:
        if self._agent.noisy:
            return NoisyLinear(inputs, outputs, self._agent.noisy_sigma, bias)
        return initialized(Linear(inputs, outputs, bias), self._model)

    def _hidden(self, features: int, sizes: Sequence[int]) -> tuple[nn.Sequential, int]:
        layers, norm = nn.Sequential(), self._model.norm
        for size in sizes:
            layers.append(self._linear(features, size))
            if norm != "none":
                layers.append(nn.LayerNorm(size) if norm == "layer" else nn.BatchNorm1d(size))
            layers.append(activation(self._model))
            features = size
        return layers, features

    def _stream(self, inputs: int, sizes: Sequence[int], outputs: int, bias: bool) -> OutputStream:
        layers, features = self._hidden(inputs, sizes)
        last = self._linear(features, outputs, bias)
        for parameter in last.parameters():
            parameter.detach().mul_(self._model.output_gain)
        return OutputStream(*layers, last)


def dueling(value: Tensor, advantages: Tensor) -> Tensor:
    """Outputs [B, A, N] from the state's [B, 1, N] and advantages [B, A, N] (Wang et al. 2016)."""
    return value + advantages - advantages.mean(dim=1, keepdim=True)
