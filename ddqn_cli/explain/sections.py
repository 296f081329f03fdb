"""The parts of an explanation: each is a finding, how it was found, and what shows it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.explain import figures
from ddqn_cli.explain.sensitivity import importances, saliency, usual_frame
from ddqn_cli.explain.trees import Imitation, regions
from ddqn_cli.explain.visits import Visits, actions_of, differ
from ddqn_cli.reports.tables import Table
from ddqn_cli.types import Array

_NAMED_INPUTS, _SHOWN_PICTURES, _LISTED_PAIRS = 3, 6, 8


class Section(NamedTuple):
    name: str  # of its picture's file
    title: str
    finding: str  # which the terminal shows too
    method: str = ""
    figure: Figure | None = None
    code: str = ""
    tables: tuple[Table, ...] = ()


class Explainer:
    def __init__(self, policy: GreedyPolicy, visits: Visits, rng: np.random.Generator) -> None:
        self._policy, self._visits, self._task = policy, visits, policy.network.task
        self._actions = actions_of(policy, visits.obs, visits.masks)
        self._ranked = importances(policy, visits, rng)
        self._sees_picture = bool(self._task.parts) or len(self._task.frame_shape) > 1

    def sections(self, leaves: int, score_of: Callable[[Imitation], str]) -> Iterator[Section]:
        """`score_of` says how the tree does when it plays."""
        if self._ranked:
            yield self._inputs()
        if self._sees_picture:
            yield self._looks()
        else:
            yield self._maps()
            yield self._tree(leaves, score_of)
        if self._visits.theirs is not None:
            yield self._disagreement(self._visits.theirs)

    def _inputs(self) -> Section:
        first = [f"{x.input.name} ({x.overall:.0%})" for x in self._ranked if x.overall]
        return Section(
            "inputs",
            "What the decisions depend on",
            f"The decisions depend most on {', '.join(first[:_NAMED_INPUTS])}."
            if first
            else "No single input changes a decision.",
            "Each figure is the share of decisions that change when that input alone is given its "
            "value from another state. Inputs that move together are thereby set in combinations "
            "which the policy may never meet.",
            figures.bars(self._ranked),
        )

    def _maps(self) -> Section:
        players = {"the policy": self._actions}
        if self._visits.theirs is not None:
            players[self._visits.other] = self._visits.theirs
        return Section(
            "map",
            "The action, over the inputs that matter most",
            "",
            "A cell shows the commonest action among the states that fall in it, and is blank if "
            "there are none. Each part of an action has its own two inputs.",
            figures.maps(self._ranked, self._visits, players),
        )

    def _tree(self, leaves: int, score_of: Callable[[Imitation], str]) -> Section:
        tree = Imitation(self._visits, self._actions, leaves)
        legal = " A leaf whose action is illegal takes its commonest legal one."
        return Section(
            "tree",
            "A small tree that imitates the policy",
            f"The tree agrees with the policy in {tree.agreement:.1%} of held-out states, and the "
            f"commonest action alone in {tree.commonest_share:.1%}. {score_of(tree)}".strip(),
            f"It has up to {leaves} leaves, and was fitted to the first three quarters of the "
            f"states.{legal * (self._visits.masks is not None)}",
            code="\n".join(tree.lines()),
        )

    def _looks(self) -> Section:
        visits = self._visits
        rows = np.linspace(0, len(visits.obs) - 1, _SHOWN_PICTURES + 2).astype(int)[1:-1]
        usual = usual_frame(self._task, visits.obs)
        legal = [slice(None) if visits.masks is None else visits.masks[row] for row in rows]
        heats = [
            saliency(self._policy, *x, usual) for x in zip(visits.obs[rows], legal, strict=True)
        ]
        titles = [visits.label(action) for action in self._actions[rows]]
        return Section(
            "saliency",
            "Where the network looks",
            "",
            "Above are pictures as the network gets them, with its action. Below, red marks the "
            "patches that move its Q-values most when they are painted over with the usual "
            "background, in the whole stack, so a moving object may leave a trail. What never "
            "changes is background, and is never marked.",
            figures.looks(self._task.unpack(visits.obs[rows, ..., -1])[0], heats, titles),
        )

    def _disagreement(self, theirs: Array) -> Section:
        other, apart = self._visits.other, differ(self._actions, theirs)
        pairs = self._pairs(theirs, apart)
        rows = [[*actions, f"{count / len(apart):.1%}"] for *actions, count in pairs]
        tables = [Table("The commonest differences", ["the policy", other, ">of states"], rows)]
        if apart.any() and not self._sees_picture:
            found = sorted(regions(self._visits, apart), key=lambda x: -apart[x.within].mean())
            rows = [
                [
                    " and ".join(conditions) or "everywhere",
                    f"{within.mean():.0%}",
                    f"{apart[within].mean():.0%}",
                    *next(iter(self._pairs(theirs, apart & within)), ("", ""))[:2],
                ]
                for conditions, within in found
            ]
            columns = ["where", ">of states", ">they differ in", "then mostly the policy", other]
            tables.insert(0, Table("Kinds of state", columns, rows))
        return Section(
            "differences",
            f"Where the policy and {other} disagree",
            f"The policy and {other} disagree in {apart.mean():.0%} of the states.",
            tables=tuple(tables),
        )

    def _pairs(self, theirs: Array, within: Array) -> list[tuple[str, str, int]]:
        """What the two do in these states, and how often, from the commonest pair down."""
        both = np.stack([self._actions[within], theirs[within]], axis=1)
        pairs, counts = np.unique(both, axis=0, return_counts=True)
        order, label = np.argsort(-counts, kind="stable")[:_LISTED_PAIRS], self._visits.label
        return [(label(pairs[x, 0]), label(pairs[x, 1]), counts[x]) for x in order]
