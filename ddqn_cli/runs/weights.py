"""Weights files: a network, with the settings that it takes to rebuild and play it."""

from pathlib import Path

from ddqn_cli.config.fields import Role, Section, flatten, keys_with, parse
from ddqn_cli.config.opponents import Opponents
from ddqn_cli.config.secrets import redacted, variables_in
from ddqn_cli.config.settings import (
    AgentSettings,
    BufferSettings,
    EnvSettings,
    ModelSettings,
    OptimSettings,
    Settings,
)
from ddqn_cli.errors import DamagedFileError
from ddqn_cli.runs.archive import read_archive, usable, write_archive
from ddqn_cli.types import State

FOLDER = "weights"
_SECTIONS = ("env", "model", "agent", "optim", "buffer")


class Weights(Section):
    """A weights file's content, and its `path`."""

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
    log_info: tuple[str, ...] = ()
    eval_opponent: Opponents = ()
    eval_opening: int = 2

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
            log_info=settings.log.info,
            eval_opponent=settings.eval.opponent,
            eval_opening=settings.eval.opening,
        )

    def fit(self, settings: Settings) -> bool:
        """Whether the run with these settings could have saved them, before or after a resume."""
        ours, theirs = (
            flatten(redacted({name: getattr(each, name).model_dump() for name in _SECTIONS}))
            for each in (self, settings)
        )
        changeable = {*keys_with(Role.RESUMABLE, Settings), *settings.shares}
        differing = {key for key in ours | theirs if ours.get(key) != theirs.get(key)}
        return self.seed == settings.seed and differing <= changeable

    def with_secrets_of(self, settings: Settings) -> "Weights":
        """With the arguments that the file hides, from the settings of the run that saved it."""
        update = {}
        for name in ("env", "eval_env", "model"):
            ours, theirs = getattr(self, name), getattr(settings, name)
            keys = {"kwargs", "options", "wrappers"} & type(ours).model_fields.keys()
            if redacted(ours.model_dump(include=keys)) == redacted(theirs.model_dump(include=keys)):
                update[name] = ours.model_copy(update={key: getattr(theirs, key) for key in keys})
        return self.model_copy(update=update)


def weights_path(run: Path, name: str | int) -> Path:
    return run / FOLDER / f"{name}.safetensors"


def write_weights(weights: Weights) -> str:
    """Returns the checksum."""
    content = redacted(weights.model_dump(mode="json", exclude={"path", "network", "code"}))
    content["code"] = weights.code
    weights.path.parent.mkdir(exist_ok=True)
    return write_archive(weights.path, "weights", {"network": weights.network, **content})


def read_weights(path: Path) -> Weights:
    content = read_archive(path, "weights").content
    with usable(path):
        return parse(Weights, content | {"path": path})


def read_own_weights(path: Path, settings: Settings) -> Weights:
    """One of a run's files. It may run no code but that which the run's `settings` name."""
    weights = read_weights(path)
    if set(code_of(weights.model)) - set(code_of(settings.model)):
        raise DamagedFileError(path, "names other code for its network than its run does")
    return weights.with_secrets_of(settings)


def code_of(model: ModelSettings) -> list[str]:
    """The import path and the `$VARIABLES` that it takes to build a network."""
    return [*filter(None, [model.path]), *variables_in(model.kwargs)]


def numbered_weights(run: Path) -> dict[int, Path]:
    """The files that were saved with checkpoints, by frame count."""
    files = (run / FOLDER).glob("*.safetensors")
    return {int(file.stem): file for file in files if file.stem.isdecimal()}
