"""`auto` in a model's keys, `env.view` and `env.frame_stack`: what fits the task's observations.

It is settled before a run begins, so saved settings do not depend on a later release's choices.
"""

import importlib.resources
from contextlib import closing
from typing import Any

import yaml

from ddqn_cli.config import EnvSettings, frame_skip_of
from ddqn_cli.schema import parse

AUTO = "auto"
# For each kind of observation: the model, and the frames that it takes to see what moves.
_FITS = {"vector": ("mlp", 1), "grid": ("grid", 1), "planes": ("small", 1), "screen": ("small", 4)}


def fit_to_task(raw: dict[str, Any], view: str | None) -> dict[str, Any]:
    env, model = raw.get("env"), raw.get("model")
    if not (isinstance(env, dict) and isinstance(model, dict)):
        return raw
    if AUTO not in (*model.values(), env.get("frame_stack"), env.get("view")):
        return raw
    env = _filled(env, {"view": view or _guess(env)}) if env.get("view") == AUTO else env
    name, stack = _FITS[_checked(env).view]
    preset = _preset("_base") | _preset(name)
    return raw | {
        "model": _filled(model, preset),
        "env": _filled(env, {"frame_stack": stack, "screen_size": preset["native_screen"]}),
    }


def _checked(env: dict[str, Any]) -> EnvSettings:
    trial = env | {"frame_stack": 1, "screen_size": 1, "max_episode_frames": 0}
    return parse(EnvSettings, trial, "env", frame_skip=frame_skip_of(env, "env"))


def _guess(env: dict[str, Any]) -> str:
    if not (settings := _checked(env | {"view": "screen"})).id:
        return "screen"
    # Only now, so that other mistakes are reported at once.
    from ddqn_cli.envs.gym import make_task
    from ddqn_cli.envs.spaces import kind_of

    with closing(make_task(settings.id, settings.kwargs)) as task:
        return kind_of(task.observation_space)


def _preset(name: str) -> dict[str, Any]:
    file = importlib.resources.files("ddqn_cli.configs") / "model" / f"{name}.yaml"
    return yaml.safe_load(file.read_bytes())


def _filled(given: dict[str, Any], fits: dict[str, Any]) -> dict[str, Any]:
    return {key: fits.get(key, value) if value == AUTO else value for key, value in given.items()}
