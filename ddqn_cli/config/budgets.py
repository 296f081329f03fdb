"""How the recipe `quick` follows its budget, wherever the user has not chosen.

Its values suit a short run, which must learn fast and may forget. A long run that forgets as fast
stops improving. So it keeps all that it has played, and its weights and targets change more slowly.
"""

from typing import Any

from ddqn_cli.config.fields import flatten
from ddqn_cli.config.presets import values_of
from ddqn_cli.config.settings import frame_skip_of
from ddqn_cli.config.units import parse_count, parse_frames

_SHORT, _LONG = 2_000_000, 10_000_000  # frames, between which the values change


def quick_for(raw: dict[str, Any]) -> dict[str, Any]:
    """The values by dotted key. One that a chosen group has replaced is left alone."""
    now = flatten(raw)
    try:
        frames = parse_frames(now.get("schedule.frames"), frame_skip_of(raw["env"], "env"), None)
    except ValueError:  # the settings' own check will explain it
        return {}
    if frames <= _SHORT:
        return {}
    own = flatten(values_of("recipe/quick") | {"schedule": values_of("schedule/quick")})
    times = min(frames, _LONG) / _SHORT
    longer = ("buffer.capacity", "schedule.target_every", "agent.average_updates")
    values: dict[str, float] = {key: round(parse_count(own[key]) * times) for key in longer}
    for key in ("optim.lr", "optim.weight_decay"):
        values[key] = _rounded(own[key] / times**0.5)
    values["agent.advantage_learning"] = _rounded(
        1 - (1 - own["agent.advantage_learning"]) / times**0.5
    )
    return {key: x for key, x in values.items() if now.get(key) == own[key]}


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")
