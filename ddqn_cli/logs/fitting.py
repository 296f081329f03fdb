"""The settings that follow from a log."""

from collections.abc import Collection
from typing import Any

from ddqn_cli.config.fields import parse
from ddqn_cli.config.games import LOG
from ddqn_cli.config.settings import DataSettings
from ddqn_cli.config.units import parse_count
from ddqn_cli.envs.logged import as_text
from ddqn_cli.logs.files import read_log

_HORIZONS_IN_EPISODE = 3
_SHORTEST, _LONGEST = 20, 100  # steps that the discount looks ahead
# A log that has fewer of both shows little of what other actions are worth.
_ENOUGH_STEPS, _ENOUGH_EPISODES, _MOST_CAUTION = 6000, 24, 6


def fitted_to_log(raw: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
    """By dotted key. The replay holds the log besides what it would have held."""
    data = parse(DataSettings, raw["data"], "data")
    steps = read_log(data)
    fits: dict[str, Any] = {"data.checksum": steps.checksum}
    if "buffer.capacity" not in given:
        fits["buffer.capacity"] = parse_count(raw["buffer"]["capacity"]) + len(steps.reward)
    is_alone = data.only or raw["env"].get("id") == LOG
    if "agent.caution" not in given:
        lack = min(_ENOUGH_STEPS / len(steps.reward), _ENOUGH_EPISODES / len(steps.lengths))
        fits["agent.caution"] = round(min(max(lack, 1), _MOST_CAUTION), 1) if is_alone else 1
    if raw["agent"].get("gamma") == "auto" and is_alone:
        horizon = min(max(steps.lengths.max() // _HORIZONS_IN_EPISODE, _SHORTEST), _LONGEST)
        fits["agent.gamma"] = round(1 - 1 / int(horizon), 4)
    if raw["env"].get("id") == LOG:
        fits |= {"env.spaces": as_text(steps.observation_space, steps.action_space)}
        fits |= {"data.only": True}
    return fits
