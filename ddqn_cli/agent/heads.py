"""What a network's outputs mean, and how they learn. Shapes: B batch, A actions, N outputs each.

Every head gives N outputs for each action: one value, N logits, or N quantiles.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ddqn_cli.agent import losses
from ddqn_cli.agent.noise import Noise
from ddqn_cli.agent.purity import pure
from ddqn_cli.config.settings import AgentSettings
from ddqn_cli.types import Array


class Target(NamedTuple):
    """The return is `reward + discount * next_values`."""

    reward: Tensor  # [B]
    discount: Tensor  # [B]
    next_values: Tensor  # [B, N] the next state's return, as `Head.values` gives it

    def samples(self) -> Tensor:
        return self.reward.unsqueeze(1) + self.discount.unsqueeze(1) * self.next_values


@pure
class Head(nn.Module):
    """One Q-value for each action, which the other heads generalise."""

    size = 1  # outputs of the last layer for each action
    distributional = False  # if so, its loss sets the priorities, and not the TD error
    range_keys: tuple[str, ...] = ()  # the settings that decide what its outputs stand for
    name = "DQN"  # in a run's summary
    reward_unit: Tensor  # the size of a typical reward, which the learner may measure

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__()
        self._loss = losses.squared if agent.loss == "mse" else losses.huber
        self.register_buffer("reward_unit", torch.ones(()), persistent=False)

    def fractions(self, batch: int, noise: Noise | None) -> Tensor | None:
        """The fraction [B, N] that each quantile stands at."""
        return None

    def values(self, outputs: Tensor) -> Tensor:
        """Outputs [..., N] in the form in which they are averaged over actions."""
        return outputs

    def mean(self, values: Tensor) -> Tensor:
        """The Q-values [...] of `values` [..., N]."""
        return values.squeeze(-1)

    def losses(
        self, outputs: Tensor, fractions: Tensor | None, target: Target, y: Tensor
    ) -> Tensor:
        """Losses [B] of the outputs [B, N] for the actions taken. y [B] is the target's mean."""
        return self._loss(outputs.squeeze(1), y)

    def priorities(self, errors: Array, reward_unit: float) -> Array:
        """So that the least priority, and a new transition's, do not depend on the unit."""
        return errors if self.distributional else errors / reward_unit


@pure
class ScaledHead(Head):
    """One Q-value for each action, counted in the reward's unit times the root of the horizon.

    That is about how far a return strays by chance.
    """

    name = "DQN (values in the reward's unit)"
    scale: Tensor
    spread: Tensor

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("spread", torch.tensor(max(1 - agent.gamma[-1][1], 1e-3) ** -0.5))

    def rescale(self, scale: float | Tensor) -> None:
        self.scale.fill_(scale)

    def mean(self, values: Tensor) -> Tensor:
        return values.squeeze(-1) * (self.spread * self.scale)

    def losses(
        self, outputs: Tensor, fractions: Tensor | None, target: Target, y: Tensor
    ) -> Tensor:
        return losses.squared(outputs.squeeze(1), y / (self.spread * self.scale))

    def priorities(self, errors: Array, reward_unit: float) -> Array:
        return np.arcsinh(errors / reward_unit)


class SoftmaxHead(Head):
    """The logits of fixed values, whose mean is the Q-value."""

    atoms: Tensor

    def __init__(self, agent: AgentSettings, atoms: Tensor) -> None:
        super().__init__(agent)
        self.size = len(atoms)
        self.register_buffer("atoms", atoms, persistent=False)

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def mean(self, values: Tensor) -> Tensor:
        return (values * self.atoms).sum(dim=-1)


class HistogramHead(SoftmaxHead):
    """A Q-value learned as a classification (Imani and White 2018; Farebrother et al. 2024).

    The bins are narrow about 0, and wider in step with the value, so the same bins suit sparse and
    dense rewards. They count in `scale`, which begins at the reward's unit.
    Saved weights depend on the constants here and in both subclasses.
    """

    UNIT, WIDTH = 0.5, 0.3
    range_keys, name = ("agent.histogram_limit",), "DQN (values as histograms)"
    scale: Tensor

    def __init__(self, agent: AgentSettings, atoms: Tensor) -> None:
        super().__init__(agent, atoms)
        self.register_buffer("scale", torch.ones(()))

    def rescale(self, scale: float | Tensor) -> None:
        self.scale.fill_(scale)


@pure
class WideHistogramHead(HistogramHead):
    """For raw rewards. Its outer bins grow ever faster, up to a billion times the scale, so a huge
    reward or penalty counts in full and takes no bin from the ordinary ones.
    """

    BINS, REACH, GROWTH = 64, 12.0, 8
    # A softmax never reaches 0, and a trace of an outer bin would outweigh all the others.
    LEAST_CHANCE, LEAST_LOGIT, FIRST_RANGE = 1e-5, -16.0, 5.0
    first_logits: Tensor
    blur: Tensor
    knots: Tensor

    def __init__(self, agent: AgentSettings) -> None:
        place = torch.linspace(-1, 1, self.BINS, dtype=torch.float64)
        even = place * self.WIDTH * (self.BINS - 1) / 2
        stretched = even + self.REACH * place.sign() * place**self.GROWTH
        atoms = self.UNIT * stretched.sinh()
        super().__init__(agent, atoms.float())
        first_logits = (3 * (self.FIRST_RANGE - stretched.abs())).clamp(self.LEAST_LOGIT, 0)
        # Row i gives half to bin i and a quarter to each neighbour. Its mean is knot i.
        same = torch.eye(self.BINS, dtype=torch.float64)
        blur = (same[:-2] + 2 * same[1:-1] + same[2:]) / 4
        self.register_buffer("first_logits", first_logits.float(), persistent=False)
        self.register_buffer("blur", blur.float(), persistent=False)
        self.register_buffer("knots", (blur @ atoms).float(), persistent=False)

    def values(self, outputs: Tensor) -> Tensor:
        return super().values(outputs + self.first_logits)

    def mean(self, values: Tensor) -> Tensor:
        return functional.threshold(values, self.LEAST_CHANCE, 0) @ self.atoms * self.scale

    def losses(
        self, outputs: Tensor, fractions: Tensor | None, target: Target, y: Tensor
    ) -> Tensor:
        wanted = losses.interpolated(y / self.scale, self.knots, self.blur)
        return functional.cross_entropy(outputs + self.first_logits, wanted, reduction="none")

    def priorities(self, errors: Array, reward_unit: float) -> Array:
        return np.arcsinh(errors / reward_unit)


@pure
class WideningHistogramHead(HistogramHead):
    """For clipped rewards, whose values have a bound. Its bins are even in
    asinh(value / (UNIT * scale)), and `scale` doubles whenever a target passes the limit.
    """

    BLUR = 0.225
    _NEW_LOGIT = -2.0  # of a bin beyond the old ones, against the outermost of those
    edges: Tensor

    def __init__(self, agent: AgentSettings) -> None:
        assert agent.histogram_limit is not None
        reach = math.asinh(agent.histogram_limit / self.UNIT) + 2 * self.BLUR
        each_side = math.ceil(reach / self.WIDTH)
        edges = self.WIDTH * torch.arange(-each_side, each_side + 1)
        # Blurring and binning inflate the mean of a sinh, and bootstrapping would compound that.
        inflation = math.exp((self.BLUR**2 + self.WIDTH**2 / 12) / 2)
        super().__init__(agent, self.UNIT * torch.sinh(edges[1:] - self.WIDTH / 2) / inflation)
        self._first_limit = agent.histogram_limit
        self.register_buffer("edges", edges, persistent=False)
        self._known_scale: float | None = None  # reading it would make the host wait for a GPU

    @property
    def limit(self) -> float:
        """The largest value, of either sign, that the bins hold now."""
        self._known_scale = self._known_scale or self.scale.item()
        return self._first_limit * self._known_scale

    def rescale(self, scale: float | Tensor) -> None:
        super().rescale(scale)
        self._known_scale = None

    def _load_from_state_dict(self, *arguments: Any, **more: Any) -> None:
        super()._load_from_state_dict(*arguments, **more)
        self._known_scale = None

    def mean(self, values: Tensor) -> Tensor:
        return super().mean(values) * self.scale

    def losses(
        self, outputs: Tensor, fractions: Tensor | None, target: Target, y: Tensor
    ) -> Tensor:
        wanted = losses.hl_gauss(torch.asinh(y / (self.UNIT * self.scale)), self.edges, self.BLUR)
        return functional.cross_entropy(outputs, wanted, reduction="none")

    def widen(self, value: float) -> tuple[Tensor, Tensor]:
        """Make room for `value`. The logits `matrix @ old + offset` [N] keep the old values."""
        factor = 2.0 ** math.ceil(math.log2(value / self.limit))
        self.rescale(self.scale * factor)
        middles = (self.edges[1:] - self.WIDTH / 2).cpu().double()
        before = torch.asinh(factor * torch.sinh(middles))  # where each new bin lies among the old
        place = (before - middles[0]) / self.WIDTH
        matrix = (1 - (place[:, None] - torch.arange(self.size)).abs()).clamp(min=0)
        offset = (factor * torch.cosh(middles) / torch.cosh(before)).log()  # of old bins covered
        # Bins beyond the old ones are equal on both sides, and so add nothing to a mean.
        beyond = (place < 0) | (place > self.size - 1)
        matrix[beyond] = 0
        matrix[beyond, 0] = matrix[beyond, -1] = 0.5
        offset[beyond] = self._NEW_LOGIT
        return matrix.to(self.scale), offset.to(self.scale)


@pure
class CategoricalHead(SoftmaxHead):
    """C51 (Bellemare et al. 2017): the probabilities of fixed returns."""

    distributional, range_keys = True, ("agent.v_min", "agent.v_max")

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent, torch.linspace(agent.v_min, agent.v_max, agent.atoms))
        self.name = f"C51 ({agent.atoms} atoms from {agent.v_min:g} to {agent.v_max:g})"

    def losses(
        self, outputs: Tensor, fractions: Tensor | None, target: Target, y: Tensor
    ) -> Tensor:
        moved = target._replace(next_values=self.atoms).samples()
        wanted = losses.project(moved, target.next_values, self.atoms)
        return functional.cross_entropy(outputs, wanted, reduction="none")


@pure
class QuantileHead(Head):
    """QR-DQN (Dabney et al. 2018): the returns at evenly spaced fractions."""

    distributional = True
    midpoints: Tensor

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.size, self.name = agent.quantiles, f"QR-DQN ({agent.quantiles} quantiles)"
        midpoints = (torch.arange(agent.quantiles) + 0.5) / agent.quantiles
        self.register_buffer("midpoints", midpoints, persistent=False)

    def fractions(self, batch: int, noise: Noise | None) -> Tensor:
        return self.midpoints.expand(batch, -1)

    def mean(self, values: Tensor) -> Tensor:
        return values.mean(dim=-1)

    def losses(
        self, outputs: Tensor, fractions: Tensor | None, target: Target, y: Tensor
    ) -> Tensor:
        assert fractions is not None
        return losses.quantile_huber(outputs, fractions, target.samples())


class ImplicitQuantileHead(QuantileHead):
    """IQN (Dabney et al. 2018): the fractions are an input, and drawn anew in training."""

    def __init__(self, agent: AgentSettings) -> None:
        super().__init__(agent)
        self.size = 1  # the dense layers run once for each fraction
        self.name = f"IQN ({agent.quantiles} fractions)"

    def fractions(self, batch: int, noise: Noise | None) -> Tensor:
        if noise is None:
            return super().fractions(batch, noise)
        return noise.draw("uniform", (batch, len(self.midpoints)))


def make_head(agent: AgentSettings) -> Head:
    heads: dict[str, Callable[[AgentSettings], Head]] = {
        "q": Head,
        "histogram": WideningHistogramHead if agent.histogram_limit else WideHistogramHead,
        "scaled": ScaledHead,
        "c51": CategoricalHead,
        "qr": QuantileHead,
        "iqn": ImplicitQuantileHead,
    }
    return heads[agent.head](agent)
