"""A Minari data set that is on this machine. Nothing is downloaded, and none of its code runs."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ddqn_cli.envs.spaces import Space, arrays_in
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.logs.steps import Played, Steps, from_episodes


def find_minari(place: Path) -> Path | None:
    """The metadata of the data set with this folder or id."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    files = (folder / "metadata.json" for folder in (place / "data", place, root / place / "data"))
    return next((file for file in files if file.is_file()), None)


def read_minari(metadata: Path) -> Steps:
    require_extra("minari", "A Minari data set")
    import minari

    try:
        if not {"observation_space", "action_space"} <= json.loads(metadata.read_bytes()).keys():
            raise ValueError("It lacks its spaces, and Minari would run its code to find them")
        stored = minari.MinariDataset(metadata.parent)
        space = stored.observation_space
        steps = from_episodes(space, stored.action_space, (_played(space, x) for x in stored))
    except (OSError, ValueError, KeyError, ImportError, AssertionError) as error:
        raise UsageError(f"Cannot read the Minari data set {metadata.parent}: {error}") from None
    if not (is_finite := np.isfinite(steps.obs).all(axis=1) & np.isfinite(steps.reward)).all():
        episode = np.searchsorted(steps.starts, row := is_finite.argmin(), "right") - 1
        raise UsageError(
            f"{metadata.parent}, episode {episode}, step {row - steps.starts[episode]}: an "
            "observation or a reward is not finite."
        )
    return steps


def _played(space: Space, episode: Any) -> Played:
    count = len(episode.rewards)
    entries = [_at(episode.observations, path) for path in arrays_in(space)]
    obs = np.hstack([np.reshape(entry, (count + 1, -1)) for entry in entries])
    actions = [_step_of(episode.actions, step) for step in range(count)]
    return Played(obs, actions, episode.rewards, bool(episode.terminations[-1]))


def _at(values: Any, path: tuple[Any, ...]) -> Any:
    return _at(values[path[0]], path[1:]) if path else values


def _step_of(values: Any, step: int) -> Any:
    if isinstance(values, Mapping):
        return {key: _step_of(each, step) for key, each in values.items()}
    return tuple(_step_of(x, step) for x in values) if isinstance(values, tuple) else values[step]
