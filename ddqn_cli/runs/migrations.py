"""The format's version, and the one place where the content of an older file is brought to it.

A setting that an older file lacks needs none: its field's default means what those runs did.
"""

import torch

from ddqn_cli.types import State

FORMAT_VERSION = 3


def migrated(kind: str, version: int, content: State) -> State:
    """`content`, which is changed in place, as this release would have written it."""
    if version < 2:
        _from_version_1(kind, content)
    if version < 3 and kind == "checkpoint":
        _checkpoint_from_version_2(content["settings"]["env"], content["state"])
    if version < 3 and kind == "agent":
        _learner_from_version_2(content)
        content["counters"]["learned_until"] = content["counters"]["frames"]
    return content


def _checkpoint_from_version_2(env: State, state: State) -> None:
    _learner_from_version_2(state)
    ledger = state["ledger"]
    pending = ledger.pop("pending_actions")
    state["source"] = state.pop("lanes") | {"pending": pending}
    ledger.update(
        learned_until=ledger["frames"] + (env["num_envs"] * env["frame_skip"] if pending else 0),
        evaluation_due=ledger.pop("owes_evaluation"),
        checkpoint_due=ledger.pop("owes_checkpoint"),
        finish_requested_at=ledger.pop("budget_given_up"),
    )


def _learner_from_version_2(state: State) -> None:
    learner = state["learner"]
    learner["parts"] = {name: learner.pop(name) for name in ("loss", "transform", "aux")}
    state["calibration"] = {"reward_unit": learner.pop("reward_unit"), "is_settled": False}


def _from_version_1(kind: str, content: State) -> None:
    match kind:
        case "weights":
            _add_histogram_scale(content["agent"], content["network"])
        case "checkpoint":
            agent, state = content["settings"]["agent"], content["state"]
            _learner_from_version_1(agent, state["learner"])
            _actor_from_version_1(state["actor"])
            state["ledger"].update(capped_episodes=0, pending_actions=None)
            for lane in state["lanes"]["lanes"].values():
                lane["mask"] = None
            if state["best"]:
                _add_histogram_scale(agent, state["best"]["network"])
        case "agent":
            _learner_from_version_1(content["settings"]["agent"], content["learner"])
            _actor_from_version_1(content["actor"])
            content["acted_masks"] = content["expected_masks"] = None
        case "record":
            content.update(shares={}, begun_by="0.1.0", updates=None, capped_episodes=None)
            content["baselines"] = {}
        case "sequence":
            for row in content["rows"]:
                row["capped"] = None


def _actor_from_version_1(actor: State) -> None:
    actor.update(rule={"holds": actor.pop("holds")}, explored=None)


def _learner_from_version_1(agent: State, learner: State) -> None:
    _add_histogram_scale(agent, learner["online"])
    _add_histogram_scale(agent, learner["target"])
    learner.update(reward_unit=None, transform={}, aux={})
    # The metrics were summed by position, and the norm on every tenth update.
    sums, updates = learner.pop("sums"), learner.pop("summed")
    counts = {"loss": updates, "q_mean": updates, "td_error": updates}
    counts["grad_norm"] = -(-updates // 10)
    totals = dict(zip(counts, sums, strict=True))
    learner["metrics"] = {"totals": totals if updates else {}, "counts": counts if updates else {}}


def _add_histogram_scale(agent: State, network: State) -> None:
    if agent["head"] == "histogram":
        network["head.scale"] = torch.ones(())
