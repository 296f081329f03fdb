"""What an exported policy takes and gives: the task's own entries, under the task's names."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ddqn_cli.commands.onnx_encoding import Encoder, action_decoders, frame_encoders
from ddqn_cli.commands.onnx_words import words_of
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import Actions
from ddqn_cli.envs.adapter import SpaceAdapter
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.envs.gym import offered_mask
from ddqn_cli.envs.instance import Instance
from ddqn_cli.envs.registry import blamed_on_task
from ddqn_cli.envs.spaces import Path, Space, arrays_in, without_mask
from ddqn_cli.errors import UsageError

OBSERVATION, ACTION, Q_VALUES, TASK_ACTION = "observation", "action", "q_values", "task_action"
MEMORY, REWARD, NEXT_MEMORY = "memory", "last_reward", "next_memory"


class Input(NamedTuple):
    name: str
    space: Space
    stack: int  # above 1, an axis of frames, oldest first, follows that of the batch

    @property
    def shape(self) -> list[int]:
        return [self.stack] * (self.stack > 1) + list(self.space.shape or ())

    def __str__(self) -> str:
        kind = "string" if words_of(self.space) else self.space.dtype
        return f"{self.name} ({kind} [{', '.join(map(str, ['batch', *self.shape]))}])"


class Interface:
    """`adapter` is the real preprocessing, which `encoders` repeat."""

    def __init__(self, env: EnvSettings, remembers: bool = False) -> None:
        self.remembers, self.clips_rewards = remembers, env.clip_rewards
        self.mask: Space | None = None
        self.encoders: list[Encoder]
        if env.id:
            with closing(Instance(env)) as task:
                space, self.actions = task.env.observation_space, task.env.action_space
                self.mask = _mask_space(task, env) if env.action_mask else None
            self.adapter, self.stack = SpaceAdapter.of(space, self.actions, env), env.frame_stack
            self.seen = arrays_in(without_mask(space, env.mask_key) if env.action_mask else space)
            self.encoders = frame_encoders(self.seen, env, self.adapter.task)
        else:  # a step pools several screens, so Gymnasium's wrappers must make its frames
            game = task_spec(env)
            space = spaces.Box(
                0, 255, (game.frame_stack, *game.frame_shape), np.dtype(game.dtype).type
            )
            self.adapter, self.stack = SpaceAdapter.of_stacks(game), 1
            self.actions, self.seen = spaces.Discrete(len(game.actions)), {(): space}
            self.encoders = [lambda inputs: inputs[()].movedim(1, -1)]
        self.choices = Actions.of(self.actions, env)
        self.decoders = action_decoders(self.choices)
        self.outputs = [ACTION, Q_VALUES, *(_dotted(TASK_ACTION, *path) for path in self.decoders)]
        self.outputs += [NEXT_MEMORY] * remembers
        self.flags = arrays_in(spaces.Dict({env.mask_key: self.mask})) if self.mask else {}
        self.inputs = self._inputs(space, env)

    @property
    def ends(self) -> dict[str, Space]:
        """Those of the inputs and of the task's action, by name."""
        actions = {_dotted(TASK_ACTION, *at): x for at, x in arrays_in(self.actions).items()}
        return actions | {each.name: each.space for each in self.inputs.values()}

    @property
    def memory_inputs(self) -> list[str]:
        return [MEMORY, REWARD] * self.remembers

    def _inputs(self, space: Space, env: EnvSettings) -> dict[Path, Input]:
        inputs = {}
        for path, entry in (self.flags | self.seen).items():
            has_key = isinstance(space, spaces.Dict) or path in self.flags
            is_free = has_key and _dotted(*path) not in (*self.outputs, *self.memory_inputs)
            name = _dotted(*path) if is_free else _dotted(OBSERVATION, *path)
            is_observed = path in self.seen or _holds_mask(space, env)
            inputs[path] = Input(name, entry, self.stack if is_observed else 1)
        names = [each.name for each in inputs.values()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(
                f"Two entries of the observation would both be the input {twice[0]}. Rename one."
            )
        return {path: inputs[path] for path in self.seen | self.flags}


def _dotted(*keys: Any) -> str:
    return ".".join(map(str, keys))


def _holds_mask(space: Space, env: EnvSettings) -> bool:
    return isinstance(space, spaces.Dict) and env.mask_key in space.spaces


def _mask_space(task: Instance, env: EnvSettings) -> Space:
    """Boxes in the form of the task's mask. They are booleans, unless a space declares a type."""
    if _holds_mask(space := task.env.observation_space, env):
        return _boxes_like(space[env.mask_key].sample(), None)  # type: ignore[index]
    with blamed_on_task(env.name):
        obs, info = task.reset(0)
        mask = offered_mask(task.env, obs, info, env.mask_key)
    every = Actions.of(task.env.action_space, env).legal(None)
    return _boxes_like(every if mask is None else mask, bool)


def _boxes_like(mask: Any, dtype: Any) -> Space:
    if isinstance(mask, list | tuple) and any(each is None for each in mask):
        mask = dict(enumerate(mask))
    if isinstance(mask, Mapping):
        return spaces.Dict([(k, _boxes_like(x, dtype)) for k, x in mask.items() if x is not None])
    if isinstance(mask, list | tuple) and not all(map(np.isscalar, mask)):
        return spaces.Tuple([_boxes_like(each, dtype) for each in mask])
    flags = np.asarray(mask, dtype)
    return spaces.Box(0, 1, flags.shape, flags.dtype.type)
