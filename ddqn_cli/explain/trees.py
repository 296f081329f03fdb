"""Small decision trees: one that imitates a policy, and one that finds where it differs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from ddqn_cli.envs.batch import Lane, masks_of, observe
from ddqn_cli.explain.visits import Visits, differ
from ddqn_cli.types import Array

_HELD_OUT = 0.25  # of the states, from the end
_REGIONS, _SMALLEST_REGION = 5, 0.02


def _features(obs: Array) -> Array:
    return obs.reshape(len(obs), -1)


def _branches(tree: Any, node: int, visits: Visits) -> list[tuple[str, int]]:
    """The two nodes below a node, each with its condition in words; none below a leaf."""
    if tree.children_left[node] < 0:
        return []
    stack = visits.obs.shape[-1]
    column, frame = divmod(tree.feature[node], stack)
    (each,) = (each for each in visits.inputs if column in each.columns)
    name = each.name if frame == stack - 1 else f"{each.name} at t-{stack - 1 - frame}"
    below, above = int(tree.children_left[node]), int(tree.children_right[node])
    if each.options:
        option = each.options[column - each.columns.start]
        return [(f"{name} is {option}", above), (f"{name} is not {option}", below)]
    limit = f"{tree.threshold[node]:.7g}"
    return [(f"{name} <= {limit}", below), (f"{name} > {limit}", above)]


class Imitation:
    def __init__(self, visits: Visits, actions: Array, leaves: int) -> None:
        fitted = len(actions) - int(_HELD_OUT * len(actions))
        self._visits, (self._actions, kinds) = visits, _kinds(actions[:fitted])
        self._model = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)
        self._model.fit(_features(visits.obs[:fitted]), kinds)
        self._shares = self._model.tree_.value[:, 0]  # [nodes, kinds of action]
        masks = None if visits.masks is None else visits.masks[fitted:]
        held_out = actions[fitted:]
        self.agreement = 1 - differ(self._act(visits.obs[fitted:], masks), held_out).mean()
        commonest = self._actions[[self._shares[0].argmax()] * len(held_out)]
        self.commonest_share = 1 - differ(commonest, held_out).mean()

    def _act(self, obs: Array, masks: Array | None) -> Array:
        """Its leaf's commonest action among those that are legal."""
        shares = self._shares[self._model.tree_.apply(_features(obs).astype(np.float32))]
        if masks is not None:
            legal = masks[:, self._actions.reshape(len(self._actions), -1)].all(axis=2)
            shares = np.where(legal, shares, -1)
        return self._actions[shares.argmax(axis=1)]

    def __call__(self, lane: Lane) -> Any:
        masks = masks_of([lane])
        action = self._act(observe([lane]), masks)[0]
        if masks is not None and not masks[0, action].all():  # it has never seen a legal one
            return lane.random_action(np.random.default_rng(0))
        return action.tolist()

    def lines(self, node: int = 0) -> list[str]:
        """As nested conditions. A branch whose leaves all act alike is shown as one leaf."""
        tree = self._model.tree_
        if len(self._choices_below(node)) == 1:
            share = tree.n_node_samples[node] / tree.n_node_samples[0]
            action = self._visits.label(self._actions[self._shares[node].argmax()])
            return [
                f"{action}    # {share:.1%} of states; agrees in {self._shares[node].max():.0%}"
            ]
        (condition, first), (_, second) = _branches(tree, node, self._visits)
        then, (other, *rest) = self.lines(first), self.lines(second)
        otherwise = [f"el{other}", *rest] if rest else ["else:", f"    {other}"]
        return [f"if {condition}:", *(f"    {line}" for line in then), *otherwise]

    def _choices_below(self, node: int) -> set[int]:
        below = [
            self._choices_below(x) for _, x in _branches(self._model.tree_, node, self._visits)
        ]
        return set().union(*below) or {int(self._shares[node].argmax())}


def _kinds(actions: Array) -> tuple[Array, Array]:
    kinds, kind_of = np.unique(actions, axis=0, return_inverse=True)
    return kinds, kind_of.ravel()


class Region(NamedTuple):
    conditions: list[str]
    within: Array  # [N] which of the states


def regions(visits: Visits, flags: Array) -> Iterator[Region]:
    """A few kinds of state, which set those with a flag apart from the others."""
    model = DecisionTreeClassifier(
        max_leaf_nodes=_REGIONS, min_samples_leaf=_SMALLEST_REGION, random_state=0
    )
    leaf_of = model.fit(_features(visits.obs), flags).apply(_features(visits.obs))

    def below(node: int, conditions: list[str]) -> Iterator[Region]:
        if not (branches := _branches(model.tree_, node, visits)):
            yield Region(conditions, leaf_of == node)
        for condition, child in branches:
            bound = condition.rpartition(" ")[0]  # a later limit on the same side is the tighter
            looser = (f"{bound} ",) if bound.endswith(("<=", ">")) else ()
            yield from below(
                child, [*(x for x in conditions if not x.startswith(looser)), condition]
            )

    return below(0, [])
