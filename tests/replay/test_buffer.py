"""The ring against plain lists. A frame holds its lane and its row number, so it names itself."""

import copy
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddqn_cli.columns import EXPLORED, Column, MaskColumn, Use
from ddqn_cli.replay.buffer import ROW, Layout, ReplayBuffer
from ddqn_cli.replay.frames import PlainFrames
from ddqn_cli.replay.samplers import PrioritizedSampler, UniformSampler
from ddqn_cli.replay.transfer import copy_into
from ddqn_cli.types import Final, TaskSpec, Transitions

GAMMA = 0.9


class Played(NamedTuple):
    stack: list
    action: int
    reward: float
    event: str
    next_stack: list


def make_buffer(lanes, depth, stack, n_step, prioritized=False):
    layout = Layout(TaskSpec((2,), stack, ()), lanes, lanes * depth, n_step)
    rng, frames = np.random.default_rng(0), PlainFrames(layout.slots, (2,), "uint8")
    if prioritized:
        return ReplayBuffer(layout, PrioritizedSampler(layout.slots, 0.6, 1e-3, rng), frames)
    return ReplayBuffer(layout, UniformSampler(layout.slots, rng), frames)


def fill(buffer, events, rewards=None):
    """Add a step for each row of `events`. Returns, by lane, {row number: what was played}."""
    lanes, size = buffer.layout.lanes, buffer.layout.task.frame_stack
    stacks, naive = [[0] * size] * lanes, [{} for _ in range(lanes)]
    for time, row in enumerate(events):
        now, finals = [], {}
        for lane, event in enumerate(row[:lanes]):
            number = stacks[lane][-1]
            following = [*stacks[lane][1:], number + 1]
            reward = rewards[time] if rewards else (7 * time + lane) % 5
            now.append(Played(stacks[lane], time % 3, reward, event, following))
            naive[lane][number] = now[-1]
            if event == "cap":
                finals[lane] = Final(np.array([lane, number + 1], np.uint8), {})
            fresh = {"over": [number + 1] * size, "cap": [number + 2] * size}
            stacks[lane] = fresh.get(event, following)
        buffer.add(
            Transitions(
                frame=np.array([[lane, p.stack[-1]] for lane, p in enumerate(now)], np.uint8),
                action=np.array([p.action for p in now]),
                reward=np.array([p.reward for p in now]),
                terminated=np.array([p.event in ("life", "over") for p in now]),
                last=np.array([p.event in ("over", "cap") for p in now]),
                columns={},
                finals=finals,
            )
        )
    return naive


def sampled(buffer, *arguments, **more):
    batch = buffer.sample(*arguments, **more)
    return SimpleNamespace(slot=batch.slot, **batch.columns)


def check_samples(buffer, naive, n_step):
    """Compare many samples with the lists, and return which transitions came up."""
    batch = sampled(buffer, 1500, n_step, GAMMA, beta=1.0)
    seen = set()
    for index in np.unique(batch.slot, return_index=True)[1]:
        (lanes, stack), (next_lanes, next_stack) = batch.obs[index], batch.next_obs[index]
        lane, number = int(lanes[0]), int(stack[-1])
        reward, discount = 0.0, 1.0
        for ahead in range(n_step):
            played = naive[lane][number + ahead]
            reward, discount = reward + discount * played.reward, discount * GAMMA
            if played.event != "step":
                break
        assert (stack.tolist(), batch.action[index]) == naive[lane][number][:2]
        assert batch.reward[index] == pytest.approx(reward)
        if played.event in ("life", "over"):
            assert batch.discount[index] == 0
        else:
            assert batch.discount[index] == pytest.approx(discount)
            assert next_stack.tolist() == played.next_stack
            assert {*lanes, *next_lanes} == {lane}
        seen.add((lane, number))
    return seen


EVENT = st.sampled_from(["step"] * 5 + ["life", "over", "cap"])
GAMES = {
    "events": st.lists(st.tuples(EVENT, EVENT, EVENT), min_size=12, max_size=70),
    "lanes": st.integers(1, 3),
    "depth": st.integers(18, 25),
    "stack": st.integers(1, 4),
    "n_step": st.integers(1, 4),
    "prioritized": st.booleans(),
}


@given(**GAMES)
def test_samples_are_exactly_the_whole_transitions_of_a_naive_list(
    events, lanes, depth, stack, n_step, prioritized
):
    buffer = make_buffer(lanes, depth, stack, n_step, prioritized)
    naive = fill(buffer, events)
    assert check_samples(buffer, naive, n_step) == {
        (lane, number)
        for lane, written in enumerate(buffer.written)
        for number in naive[lane]
        if written - depth + stack - 1 <= number < written - n_step
    }


@given(**GAMES)
def test_blocks_and_state_rebuild_the_buffer(events, lanes, depth, stack, n_step, prioritized):
    old, new, half = (make_buffer(lanes, depth, stack, n_step, prioritized) for _ in range(3))
    fill(half, events[: len(events) // 2])
    fill(old, events)
    new.load_state_dict(copy.deepcopy(old.state_dict()))
    for block in (*half.blocks(np.zeros(lanes, int)), *old.blocks(half.written)):
        new.load_block(block)
    for ours, theirs in zip(*(b.sample(300, n_step, GAMMA, 1.0) for b in (old, new)), strict=True):
        np.testing.assert_equal(ours, theirs)


@given(**GAMES, new_lanes=st.integers(1, 2), new_depth=st.integers(18, 80))
def test_a_replay_poured_into_other_lanes_holds_only_true_transitions(
    events, lanes, depth, stack, n_step, prioritized, new_lanes, new_depth
):
    old = make_buffer(lanes, depth, stack, n_step)
    new = make_buffer(new_lanes, new_depth, stack, 1, prioritized)
    naive = fill(old, events)
    copy_into(old.blocks(np.zeros(lanes, int)), old.written, old.oldest, new)
    assert new.written.sum() == len(old)
    assert check_samples(new, naive, n_step=1)


@pytest.mark.parametrize(
    ("second", "next_value", "target"), [("step", 10, 12.52), ("over", 10, 2.8), ("cap", 5, 6.85)]
)
def test_worked_n_step_returns(second, next_value, target):
    buffer = make_buffer(lanes=1, depth=20, stack=1, n_step=3)
    fill(buffer, [["step"], [second], ["step"], ["step"]], rewards=[1, 2, 3, 4])
    batch = sampled(buffer, 50, 3, GAMMA, 1.0)
    first = batch.slot.argmin()
    assert batch.reward[first] + batch.discount[first] * next_value == pytest.approx(target)


def test_pixel_statistics_cover_what_is_held():
    buffer = make_buffer(lanes=2, depth=10, stack=1, n_step=1)
    fill(buffer, [["step", "step"]] * 25)
    mean, std = buffer.pixel_statistics()
    assert mean.tolist() == [0.5, 19.5]  # lanes 0 and 1; rows 15 to 24
    assert std == pytest.approx([0.5, np.arange(10).std()])


def test_the_background_ignores_what_passes_by():
    layout = Layout(TaskSpec((2, 2), 1, ()), lanes=1, capacity=3000, horizon=1)
    sampler = PrioritizedSampler(layout.slots, 0.6, 1e-3, np.random.default_rng(0))
    buffer = ReplayBuffer(layout, sampler, PlainFrames(layout.slots, (2, 2), "uint8"))
    frames = np.full((2500, 2, 2), 80, np.uint8)
    frames[:1000, 0, 0] = frames[1000:, 1, 1] = 200
    buffer.extend(0, frames, np.zeros(2500, ROW))
    assert buffer.background().tolist() == [[80, 80], [80, 200]]


def test_a_return_ends_before_a_random_action():
    layout = Layout(TaskSpec((1,), 1, ()), 1, 20, 3, columns=(EXPLORED,))
    sampler = UniformSampler(layout.slots, np.random.default_rng(0))
    buffer = ReplayBuffer(layout, sampler, PlainFrames(layout.slots, (1,), "uint8"))
    no = np.array([False])
    for time in range(7):
        frame, one = np.array([[time]], np.uint8), np.ones(1, int)
        buffer.add(Transitions(frame, one, one, no, no, {"explored": np.array([time == 2])}, {}))
    batch = sampled(buffer, 100, 3, 0.5, 0)
    found = zip(
        batch.obs.ravel(), batch.next_obs.ravel(), batch.reward, batch.discount, strict=True
    )
    assert set(found) == {
        (0, 2, 1.5, 0.25),
        (1, 2, 1, 0.5),
        (2, 5, 1.75, 0.125),
        (3, 6, 1.75, 0.125),
    }


def test_named_columns_are_sampled_as_they_are_declared():
    columns = (MaskColumn(3), Column("bonus", Use.SUMMED), Column("sign", Use.FACTOR))
    layout = Layout(TaskSpec((1,), 1, ()), 1, 20, 3, columns)
    sampler = UniformSampler(layout.slots, np.random.default_rng(0))
    buffer = ReplayBuffer(layout, sampler, PlainFrames(layout.slots, (1,), "uint8"))
    no, one, masks = np.array([False]), np.ones(1, int), np.eye(3, dtype=bool)
    for time, sign in enumerate([-1, 1, -1]):
        named = {"mask": masks[:1], "bonus": one * 10 * time}
        named |= {"sign": -one} if sign < 0 else {}  # a factor that is not given is 1
        finals = {0: Final(np.array([3]), {"mask": masks[2]})} if time == 2 else {}
        buffer.add(Transitions(np.array([[time]]), one, one, no, no | (time == 2), named, finals))
    batch = sampled(buffer, 1, 3, 0.5, 0)  # only the first step has three rows after it
    assert (batch.reward[0], batch.bonus[0]) == (1 - 0.5 - 0.25, 0 - 5 - 5)
    assert batch.discount[0] == 0.125
    assert (batch.mask[0].argmax(), batch.next_mask[0].argmax()) == (0, 2)
