"""Weights files: a network, with the settings that it takes to rebuild and play it."""

from pathlib import Path
from typing import NamedTuple

from ddqn_cli.config.fields import Role, Section, flatten, keys_with, parse
from ddqn_cli.config.settings import (
    AgentSettings,
    BufferSettings,
    EnvSettings,
    ModelSettings,
    OptimSettings,
    Settings,
)
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.runs.archive import read_archive, write_archive
from ddqn_cli.types import State

FOLDER = "weights"


class Weights(NamedTuple):
    path: Path
    network: State
    frames: int
    seed: int
    env: EnvSettings
    model: ModelSettings
    agent: AgentSettings
    optim: OptimSettings
    buffer: BufferSettings
    eval_env: EnvSettings
    eval_epsilon: float
    code: dict[str, str]

    @classmethod
    def of(
        cls, path: Path, network: State, frames: int, settings: Settings, code: dict[str, str]
    ) -> "Weights":
        return cls(
            path=path,
            network=network,
            frames=frames,
            seed=settings.seed,
            env=settings.env,
            model=settings.model,
            agent=settings.agent,
            optim=settings.optim,
            buffer=settings.buffer,
            eval_env=settings.eval_env,
            eval_epsilon=settings.eval.epsilon,
            code=code,
        )

    def fit(self, settings: Settings) -> bool:
        """Whether the run with these settings could have saved them, before or after a resume."""
        sections = ("env", "model", "agent", "optim", "buffer")
        ours, theirs = (
            flatten({name: getattr(each, name).model_dump() for name in sections})
            for each in (self, settings)
        )
        changeable = {*keys_with(Role.RESUMABLE, Settings), *settings.shares}
        differing = {key for key in ours | theirs if ours.get(key) != theirs.get(key)}
        return self.seed == settings.seed and differing <= changeable


def weights_path(run: Path, name: str | int) -> Path:
    return run / FOLDER / f"{name}.safetensors"


def write_weights(weights: Weights) -> None:
    content = {
        name: value.model_dump(mode="json") if isinstance(value, Section) else value
        for name, value in weights._asdict().items()
        if name != "path"
    }
    weights.path.parent.mkdir(exist_ok=True)
    write_archive(weights.path, "weights", content)


def read_weights(path: Path) -> Weights:
    content = read_archive(path, "weights").content
    try:
        return Weights(
            path=path,
            network=content["network"],
            frames=content["frames"],
            seed=content["seed"],
            env=parse(EnvSettings, content["env"], "env"),
            model=parse(ModelSettings, content["model"], "model"),
            agent=parse(AgentSettings, content["agent"], "agent"),
            optim=parse(OptimSettings, content["optim"], "optim"),
            buffer=parse(BufferSettings, content["buffer"], "buffer"),
            eval_env=parse(EnvSettings, content["eval_env"], "eval.env"),
            eval_epsilon=content["eval_epsilon"],
            code=content["code"],
        )
    except (UsageError, KeyError) as error:
        reason = str(error).rstrip(".")
        raise DamagedFileError(path, f"has a header that cannot be used: {reason}") from None


def numbered_weights(run: Path) -> dict[int, Path]:
    """The files that were saved with checkpoints, by frame count."""
    files = (run / FOLDER).glob("*.safetensors")
    return {int(file.stem): file for file in files if file.stem.isdecimal()}
