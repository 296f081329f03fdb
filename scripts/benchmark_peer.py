"""What our speed is compared with: Stable-Baselines3's DQN, and the limits of the machine."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch
from ale_py import ALEInterface, LoggerMode, roms

LANE_COUNTS = (1, 4, 8, 16)
_WARM_UP, _UNTIMED, _SKIP = 1008, 80, 4  # steps


def peer_rate(lanes: int, threads: int, seconds: float) -> float:
    """Frames a second on the Nature DQN work, with the plain target, its only one."""
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(threads)
    ALEInterface.setLoggerMode(LoggerMode.Error)
    model = DQN(
        "CnnPolicy",
        VecFrameStack(make_atari_env("PongNoFrameskip-v4", n_envs=lanes, seed=0), 4),
        buffer_size=100_000,
        learning_starts=_WARM_UP,
        batch_size=32,
        train_freq=max(1, 4 // lanes),  # it counts passes over the lanes
        gradient_steps=max(1, lanes // 4),
        exploration_initial_eps=0.05,
        exploration_final_eps=0.05,
        seed=0,
        device="cpu",
    )
    return _steps_a_second(model, seconds) * _SKIP


def small_rate(task: str, seconds: float) -> float:
    """The same with the sizes of `classic`: 16 environments, and a batch of 128 for each step."""
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_vec_env

    model = DQN(
        "MlpPolicy",
        make_vec_env(task, n_envs=16, seed=0),
        policy_kwargs={"net_arch": [128, 128]},
        buffer_size=200_000,
        learning_starts=_WARM_UP,
        batch_size=128,
        n_steps=5,
        train_freq=1,
        target_update_interval=320,
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        seed=0,
        device="cpu",
    )
    return _steps_a_second(model, seconds)


def _steps_a_second(model: Any, seconds: float) -> float:
    model.learn(_WARM_UP + _UNTIMED)
    steps, began = model.num_timesteps, time.perf_counter()
    while (spent := time.perf_counter() - began) < seconds:
        model.learn(160, reset_num_timesteps=False)
    return (model.num_timesteps - steps) / spent


def emulator_rate(game: str, seconds: float) -> float:
    """Frames a second of one bare emulator, which is never asked for its screen."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale, rng = ALEInterface(), np.random.default_rng(0)
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(str(roms.get_rom_path(game)))
    actions, frames, began = ale.getMinimalActionSet(), 0, time.perf_counter()
    while (spent := time.perf_counter() - began) < seconds:
        for index in rng.integers(len(actions), size=25).repeat(_SKIP).tolist():
            ale.act(actions[index])
            if ale.game_over():
                ale.reset_game()
        frames += 25 * _SKIP
    return frames / spent


def emulators_rate(game: str, seconds: float, count: int) -> float:
    """The same for `count` at once, each in a process of its own."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        return sum(pool.map(emulator_rate, [game] * count, [seconds] * count))


def matrix_rate(threads: int, precision: str) -> float:
    """GFLOP a second on a large product, by the faster of PyTorch's two libraries for it."""
    torch.set_num_threads(threads)
    side = 2048
    matrix = torch.randn(side, side, dtype=torch.bfloat16 if precision == "bf16" else None)
    image, kernel = matrix.T[None, :, :, None], matrix[:, :, None, None]
    times = []
    for product in (lambda: matrix @ matrix, lambda: torch.conv2d(image, kernel)) * 6:
        began = time.perf_counter()
        product()
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times) / 1e9
