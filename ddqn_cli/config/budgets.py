"""How the recipe `quick` follows its budget on Atari, wherever the user has not chosen.

Its values suit a short run, which must learn fast and may forget. A long run that forgets as fast
stops improving. So it keeps all that it has played, and its weights and targets change more slowly.
"""

from typing import Any

from ddqn_cli.config.fields import flatten
from ddqn_cli.config.presets import values_of
from ddqn_cli.config.settings import Settings, frame_skip_of
from ddqn_cli.config.units import parse_count, parse_frames

_SHORT, _LONG = 2_000_000, 10_000_000  # frames, between which the values change


def quick_for(raw: dict[str, Any]) -> dict[str, Any]:
    """The values by dotted key. One that a chosen group has replaced is left alone."""
    section = raw.get("schedule")
    budget = section.get("frames") if isinstance(section, dict) else None
    try:
        frames = parse_frames(budget, frame_skip_of(raw["env"], "env"), None)
    except ValueError:  # the settings' own check will explain it
        return {}
    if frames <= _SHORT:
        return {}
    now, own = flatten(raw), _own_values()
    return {key: value for key, value in _values_for(frames).items() if now.get(key) == own[key]}


def keys_set_by_budget(*runs: Settings) -> list[str]:
    """Those in which runs of `quick` may differ only because their first budgets did."""
    is_long = any(not run.env.id and run.schedule.frames > _SHORT for run in runs)
    return list(_values_for(_LONG)) if is_long else []


def outgrows_values(saved: Settings, extended: Settings) -> bool:
    """Whether a new run of `quick` with the extended budget would get other values."""
    first = max(saved.schedule.frames, _SHORT)
    return not saved.env.id and first < min(extended.schedule.frames, _LONG)


def _values_for(frames: int) -> dict[str, Any]:
    own, times = _own_values(), min(frames, _LONG) / _SHORT
    longer = ("buffer.capacity", "schedule.target_every", "agent.average_updates")
    values: dict[str, Any] = {key: round(parse_count(own[key]) * times) for key in longer}
    for key in ("optim.lr", "optim.weight_decay"):
        values[key] = _rounded(own[key] / times**0.5)
    left = (1 - own["agent.advantage_learning"]) / times**0.5  # actions' gaps widen by 1 / left
    return values | {"agent.advantage_learning": _rounded(1 - left), "buffer.store": "compressed"}


def _own_values() -> dict[str, Any]:
    schedule = {"schedule": values_of("schedule/quick")}
    return flatten(values_of("recipe/quick") | schedule) | {"buffer.store": "auto"}


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")
