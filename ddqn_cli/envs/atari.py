"""One Atari emulator, with the preprocessing of Gymnasium's `AtariPreprocessing`."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from ale_py import Action, ALEInterface, ALEState, LoggerMode, roms

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.base import TimeStep, Watcher, enlarged
from ddqn_cli.errors import UsageError
from ddqn_cli.types import Array, TaskSpec

_ROM_SIZES = [1024 * size for size in (2, 4, 8, 12, 16, 32, 64)]  # of the console's cartridges


class AtariEnv:
    """A step repeats its action, and shows the brighter of the last two screens:

    frame    1    2    3    4
    action   a    a    a    a      each may stick to the one before
    screen             x    x      -> maximum -> resize
    """

    snapshot = b""  # until the first reset
    rate = 60.0

    def __init__(self, settings: EnvSettings) -> None:
        self._settings = settings
        self.watchers: list[Watcher] = []
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.ale = ale = ALEInterface()
        ale.setInt("random_seed", 0)  # otherwise the time of day
        # Actions stick in `step`, so that the held action and its generator are ours to restore.
        ale.setFloat("repeat_action_probability", 0.0)
        _load_rom(ale, settings)
        if settings.mode is not None:
            ale.setMode(_offered(settings, "mode", ale.getAvailableModes()))
        if settings.difficulty is not None:
            ale.setDifficulty(_offered(settings, "difficulty", ale.getAvailableDifficulties()))
        full = settings.full_action_space
        self._actions = ale.getLegalActionSet() if full else ale.getMinimalActionSet()
        height, width = ale.getScreenDims()
        self._screens = np.zeros((2, height, width), np.uint8)
        self.task = TaskSpec(
            frame_shape=(ale.getRAMSize(),) if settings.view == "ram" else settings.screen_shape,
            frame_stack=settings.frame_stack,
            actions=tuple(action.name for action in self._actions),
        )

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        # A snapshot from mid-episode does not restore every game (Q*bert, Tetris), and a reset
        # depends on earlier play. A snapshot taken just after a reset, loaded just after a reset,
        # and followed by the actions played since, does.
        ale = self.ale
        ale.reset_game()
        if snapshot is None:
            snapshot = ale.cloneState(include_rng=True).serialize()
        else:
            # Another version's snapshot does not load, and the lane will see the episode differ.
            with suppress(SystemError):
                ale.restoreState(ALEState(snapshot))
        self.snapshot = snapshot
        self._rng = np.random.default_rng(seed)
        self._held = Action.NOOP
        if self._settings.noop_max:
            for _ in range(self._rng.integers(1, self._settings.noop_max + 1)):
                ale.act(Action.NOOP)
        ale.getScreenGrayscale(self._screens[0])
        return TimeStep(self._frame(self._screens[0]), 0.0, False, False, ale.lives())

    def step(self, action: int) -> TimeStep:
        ale, settings, screens = self.ale, self._settings, self._screens
        pooled = settings.max_pool and settings.frame_skip > 1
        reward = 0.0
        for frames_left in reversed(range(settings.frame_skip)):
            if not (settings.sticky_prob and self._rng.random() < settings.sticky_prob):
                self._held = self._actions[action]
            reward += ale.act(self._held)  # does nothing once the game is over
            for watcher in self.watchers:
                watcher(self)
            if pooled and frames_left == 1:
                ale.getScreenGrayscale(screens[1])
        ale.getScreenGrayscale(screens[0])
        if pooled:
            np.maximum(screens[0], screens[1], out=screens[0])
        return TimeStep(self._frame(screens[0]), reward, ale.game_over(), False, ale.lives())

    def close(self) -> None:
        """Any number of emulators can be open."""

    def _frame(self, screen: Array) -> Array:
        if self._settings.view == "ram":
            return self.ale.getRAM()
        return cv2.resize(screen, self.task.frame_shape[::-1], interpolation=cv2.INTER_AREA)

    def picture(self) -> Array:
        return enlarged(self.ale.getScreenRGB())


def _load_rom(ale: ALEInterface, settings: EnvSettings) -> None:
    """By a `Path`: on Windows, the emulator would misread text that is not ASCII."""
    if settings.rom is None:
        ale.loadROM(Path(str(roms.get_rom_path(settings.game))))
        return
    rom = Path(settings.rom)
    if not rom.is_file() or rom.stat().st_size not in _ROM_SIZES:
        raise UsageError(f"env.rom={rom} is not the file of an Atari 2600 ROM, of 2 to 64 kB.")
    # The emulator goes by the file's name to find the score and the lives in an unknown ROM.
    with tempfile.TemporaryDirectory() as folder:
        ale.loadROM(Path(shutil.copy(rom, Path(folder, f"{settings.game}.bin"))))


def _offered(settings: EnvSettings, key: str, choices: list[int]) -> int:
    if (value := getattr(settings, key)) not in choices:
        listed = ", ".join(map(str, sorted(choices)))
        raise UsageError(f"{settings.game} has no env.{key}={value}. Its choices are {listed}.")
    return value
