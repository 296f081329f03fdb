"""Learning from a log, where no action can be tried out. Shapes: B batch, A actions."""

import torch
from torch import Tensor
from torch.nn import functional

from ddqn_cli.agent import losses
from ddqn_cli.agent.heads import Target
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.parts import Part
from ddqn_cli.agent.targets import Sample
from ddqn_cli.columns import Column, Use
from ddqn_cli.config.settings import Settings

_DOUBT = 0.15  # the weight of a rival's pull, where that of a logged step is 1
_PRICE, _MANY_ACTIONS = 5, 25
_FOLLOWS = 0.01  # how far the price moves in an update


class Conservative(Part):
    """It teaches the network's `Caution` the log's habits, and doubts what the log does not show.

    An action that is valued above the logged one is pulled towards it, which only steps of its own
    can outweigh. The price follows the gain that such actions claim, so it has the task's unit.
    Both fade as played steps outnumber the logged ones.
    """

    columns = (Column("logged", Use.STATE, "?"),)
    is_pure = True

    def __init__(self, settings: Settings, online: QNetwork, target: QNetwork) -> None:
        super().__init__(settings, online, target)
        self._doubt = _DOUBT * min(settings.agent.caution, 1)
        # Among more actions each is rarer, and so already has more to make up.
        self._price = _PRICE * settings.agent.caution / min(len(online.task.actions), _MANY_ACTIONS)

    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        return settings.agent.caution > 0

    def loss(self, batch: Sample, prediction: Prediction | None) -> Tensor | None:
        head, caution, logged = self.online.head, self.online.caution, batch.columns["logged"]
        assert prediction is not None
        assert caution is not None
        with torch.no_grad():
            values = head.values(prediction.outputs)
            best, rival = losses.legal_only(head.mean(values), batch.mask).max(dim=1)
            taken = losses.take_actions(values, batch.action)
            q = head.mean(taken)
            caution.price.lerp_(self._price * (logged * (best - q)).mean(), _FOLLOWS)
        as_taken = Target(torch.zeros_like(q), torch.ones_like(q), taken)
        rivals = losses.take_actions(prediction.outputs, rival)
        pulls = head.losses(rivals, prediction.fractions, as_taken, q)
        cloning = functional.cross_entropy(caution.habit(prediction.inputs.float()), batch.action)
        return cloning + self._doubt * (pulls * (logged & (rival != batch.action))).mean()
