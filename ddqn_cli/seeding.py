"""A seed's random streams, and the global generators that users' code draws from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, unique

import numpy as np
import torch

CPU = torch.device("cpu")


@unique
class RngStream(IntEnum):
    """The independent random streams of a seed. Their numbers are part of every result."""

    NETWORK = 0
    LANES = 1
    ACTOR = 2
    REPLAY = 3
    PERIODIC_EVALUATION = 4
    EVALUATE_COMMAND = 5
    LEARNER = 6
    CALLBACKS = 7
    GLOBALS = 8  # for a task that draws from Python's or NumPy's global generator
    RANDOM_PLAY = 9
    TEACHER = 20
    RATING = 30


def generator(seed: int, stream: RngStream, *more: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *more)))


@contextmanager
def seeded_globals(rng: np.random.Generator, device: torch.device = CPU) -> Iterator[None]:
    """Within, the global generators follow one draw of `rng`. Afterwards they are as they were."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    mps_state = torch.mps.get_rng_state() if device.type == "mps" else None
    torch_states = [generator.get_state() for generator in generators]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    seed = int(rng.integers(2**63))
    for generator in generators:
        generator.manual_seed(seed)
    if mps_state is not None:
        torch.mps.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        for generator, state in zip(generators, torch_states, strict=True):
            generator.set_state(state)
        if mps_state is not None:
            torch.mps.set_rng_state(mps_state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
