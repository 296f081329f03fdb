"""The settings that depend on the task: every `auto` among them, and the cap on episodes.

They are settled before a run begins, so saved settings do not depend on a later release's choices.
"""

import functools
import json
from collections.abc import Collection
from contextlib import closing
from typing import Any, NamedTuple

import yaml

from ddqn_cli.config import EnvSettings, frame_skip_of
from ddqn_cli.presets import shipped
from ddqn_cli.schema import parse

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
        env, model = raw["env"], raw["model"]
        fits = _for_rewards(raw)
        if env.get("id") or AUTO in (*model.values(), *env.values()):
            traits = self._traits(env)
            view = traits.view if env.get("view") == AUTO else env.get("view")
            name, stack = _FITS.get(str(view), _FITS[traits.view])
            fits |= {f"model.{key}": value for key, value in _preset(name).items()}
            fits |= {"env.view": view, "env.frame_stack": stack}
            fits["env.screen_size"] = fits["model.native_screen"]
            if traits.has_time_limit and "env.max_episode_frames" not in given:
                return _where_auto(fits, raw) | {"env.max_episode_frames": 0}
        return _where_auto(fits, raw)

    def _traits(self, env: dict[str, Any]) -> _Traits:
        key = json.dumps([env.get("id"), env.get("kwargs")], default=str)
        if key not in self._seen:
            settings = _checked(env | {"view": "screen"})
            if self._view or not settings.id:
                return _Traits(self._view or "screen", has_time_limit=False)
            self._seen[key] = _look_at(settings.id, settings.kwargs)
        return self._seen[key]


def _for_rewards(raw: dict[str, Any]) -> dict[str, Any]:
    """The Huber loss, and priorities that are only partly corrected, bend raw rewards' mean."""
    agent, is_raw = raw["agent"], str(raw["env"].get("clip_rewards")).lower() not in ("true", "1")
    head = agent.get("head")
    if head == AUTO:
        head = "q" if agent.get("loss") != AUTO or agent.get("shared_bias") is True else "histogram"
    is_plain_q = head == "q" and not raw["loss"].get("path")
    return {
        "agent.head": head,
        "agent.loss": "mse" if is_raw and is_plain_q else "huber",
        "buffer.beta": 1 if is_raw else 0.4,
    }


def _where_auto(fits: dict[str, Any], raw: dict[str, Any]) -> dict[str, Any]:
    places = {key: key.split(".") for key in fits}
    return {key: fits[key] for key, (at, name) in places.items() if raw[at].get(name) == AUTO}


def _checked(env: dict[str, Any]) -> EnvSettings:
    trial = env | {"frame_stack": 1, "screen_size": 1, "max_episode_frames": 0}
    return parse(EnvSettings, trial, "env", frame_skip=frame_skip_of(env, "env"))


def _look_at(name: str, kwargs: dict[str, Any]) -> _Traits:
    # Only now, so that other mistakes are reported at once.
    from ddqn_cli.envs.gym import has_time_limit, make_task
    from ddqn_cli.envs.spaces import kind_of

    with closing(make_task(name, kwargs)) as task:
        return _Traits(kind_of(task.observation_space), has_time_limit(task))


@functools.cache
def _preset(name: str) -> dict[str, Any]:
    base, own = (yaml.safe_load(shipped(f"model/{x}.yaml").read_bytes()) for x in ("_base", name))
    return base | own
