"""The settings that depend on the task: every `auto` among them, and the cap on episodes.

They are settled before a run begins, so saved settings do not depend on a later release's choices.
"""

import functools
from collections.abc import Collection
from contextlib import closing
from typing import Any, NamedTuple

import yaml

from ddqn_cli.config.fields import parse
from ddqn_cli.config.presets import shipped
from ddqn_cli.config.settings import EnvSettings, frame_skip_of

AUTO = "auto"
# For each kind of observation: the model, and the frames that it takes to see what moves.
_FITS = {"vector": ("mlp", 1), "grid": ("grid", 1), "planes": ("small", 1), "screen": ("small", 4)}


class _Traits(NamedTuple):
    view: str
    has_time_limit: bool


class Fitter:
    """Looks at each task once. `view` stands in for that look where there is no task to make."""

    def __init__(self, view: str | None = None) -> None:
        self._view = view
        self._seen: dict[str, _Traits] = {}

    def choices(self, raw: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        """The values, by dotted key, that fit the task of `raw`. `given` are the user's keys."""
        sections = [raw.get(name) for name in ("env", "model", "agent", "buffer", "loss")]
        if not all(isinstance(section, dict) for section in sections):
            return {}
        env, fits = raw["env"], _for_rewards(raw)
        traits = self._traits(env)
        view = traits.view if env.get("view") == AUTO else env.get("view")
        name, stack = _FITS.get(str(view), _FITS[traits.view])
        fits["model"] = _preset(name)
        side = fits["model"]["native_screen"]
        fits["env"] = {"view": view, "frame_stack": stack, "screen_size": side}
        chosen = {
            f"{section}.{key}": values[key]
            for section, values in fits.items()
            for key, value in raw[section].items()
            if value == AUTO and key in values
        }
        if traits.has_time_limit and "env.max_episode_frames" not in given:
            chosen["env.max_episode_frames"] = 0
        return chosen

    def _traits(self, env: dict[str, Any]) -> _Traits:
        if self._view or not env.get("id"):
            return _Traits(self._view or "screen", has_time_limit=False)
        if (key := repr([env["id"], env.get("kwargs")])) not in self._seen:
            self._seen[key] = _look_at(_checked(env | {"view": "screen"}))
        return self._seen[key]


def _for_rewards(raw: dict[str, Any]) -> dict[str, Any]:
    """The Huber loss, and priorities that are only partly corrected, bend raw rewards' mean."""
    agent, is_raw = raw["agent"], str(raw["env"].get("clip_rewards")).lower() not in ("true", "1")
    head = agent.get("head")
    if head == AUTO:
        head = "q" if agent.get("loss") != AUTO or agent.get("shared_bias") is True else "histogram"
    is_plain_q = head == "q" and not raw["loss"].get("path")
    return {
        "agent": {"head": head, "loss": "mse" if is_raw and is_plain_q else "huber"},
        "buffer": {"beta": 1 if is_raw else 0.4},
    }


def _checked(env: dict[str, Any]) -> EnvSettings:
    trial = env | {"frame_stack": 1, "screen_size": 1, "max_episode_frames": 0}
    return parse(EnvSettings, trial, "env", frame_skip=frame_skip_of(env, "env"))


def _look_at(env: EnvSettings) -> _Traits:
    # Only now, so that other mistakes are reported at once.
    from ddqn_cli.envs.gym import has_time_limit, make_gym_env
    from ddqn_cli.envs.spaces import kind_of

    with closing(make_gym_env(env.name, env.kwargs)) as task:
        return _Traits(kind_of(task.observation_space), has_time_limit(task))


@functools.cache
def _preset(name: str) -> dict[str, Any]:
    base, own = (yaml.safe_load(shipped(f"model/{x}.yaml").read_bytes()) for x in ("_base", name))
    return base | own
