"""A ring of single frames for each lane, or environment. Sampling builds stacks and returns.

A row holds a frame, and what was done and received there. An episode that is cut short leaves its
last frame in a row of its own, which is not `playable`: nothing was done there.

    episode      A  A  A  B  B  B  B  C  C
    age          0  1  2  0  1  2  3  0  1     a stack reaches back `age` rows at most
    terminated   .  .  x  .  .  .  .  .  .     a return stops here, and does not bootstrap
    playable     x  x  x  x  x  x  .  x  x     a return stops before the gap, and bootstraps there

A lane's rows are numbered from 0 and never change once written. A row is sampled from the time
that `horizon` rows follow it until the ring reaches the first frame of its stack.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ddqn_cli.columns import Column, Use
from ddqn_cli.replay.frames import FrameStore
from ddqn_cli.replay.samplers import Sampler
from ddqn_cli.types import Array, Batch, Block, Columns, Final, State, TaskSpec, Transitions

ROW = np.dtype(
    [("action", "<i4"), ("reward", "<f4"), ("age", "u1"), ("terminated", "?"), ("playable", "?")]
)
_OLDEST_AGE = 255
BYTES_BESIDE_FRAME = ROW.itemsize + 9  # a priority and its share of the sum tree
_BLOCK_BYTES = 2**20
_FRAMES_FOR_STATISTICS = 1000


class Layout(NamedTuple):
    task: TaskSpec
    lanes: int
    capacity: int
    horizon: int  # the steps that a sample reaches ahead: the longest return, after any stretch
    columns: tuple[Column, ...] = ()
    looks_one_step_on: bool = False  # a batch has following_NAME beside each next_NAME
    stretch: int = 1  # consecutive transitions that are sampled together

    @property
    def depth(self) -> int:
        """Rows in each lane's ring."""
        return -(-self.capacity // self.lanes)

    @property
    def row(self) -> np.dtype[np.void]:
        action = ("action", "<i4", self.task.action_shape)
        return np.dtype([action, *ROW.descr[1:], *(column.field for column in self.columns)])

    @property
    def slots(self) -> int:
        return self.depth * self.lanes


class ReplayBuffer:
    def __init__(self, layout: Layout, sampler: Sampler, frames: FrameStore) -> None:
        self.layout, self.sampler, self._frames = layout, sampler, frames
        self._rows = np.zeros(layout.slots, layout.row)
        self._all_lanes = np.arange(layout.lanes)
        self.written = np.zeros(layout.lanes, np.int64)  # each lane's cursor
        self._age = np.zeros(layout.lanes, np.int64)  # of each lane's next row

    def __len__(self) -> int:
        return int((self.written - self.oldest).sum())

    @property
    def oldest(self) -> Array:
        """The number of each lane's oldest row that is still held."""
        return np.maximum(self.written - self.layout.depth, 0)

    def _slots(self, lanes: Array | int, numbers: Array) -> Array:
        return numbers % self.layout.depth * self.layout.lanes + lanes

    def add(self, step: Transitions) -> None:
        rows = self.blank(self.layout.lanes)
        rows["action"], rows["reward"], rows["age"] = step.action, step.reward, self._age
        rows["terminated"], rows["playable"] = step.terminated, True
        self.fill(rows, step.columns)
        self._write(self._all_lanes, self.written.copy(), step.frame, rows)
        self._age = np.minimum(self._age + 1, _OLDEST_AGE)
        if step.finals:
            self.truncate(step.finals)
        self._age[step.last] = 0

    def blank(self, count: int) -> Array:
        rows = np.zeros(count, self._rows.dtype)
        for column in self.layout.columns:
            if column.use is Use.FACTOR:
                rows[column.name] = 1
        return rows

    def fill(self, rows: Array, values: Columns) -> None:
        for column in self.layout.columns:
            if column.name in values:
                rows[column.field[0]] = column.packed(values[column.name])

    def truncate(self, finals: dict[int, Final]) -> None:
        """End these lanes' episodes where they stand, each with what it showed last."""
        lanes = np.array(list(finals))
        rows = self.blank(len(lanes))
        rows["age"] = self._age[lanes]
        for index, final in enumerate(finals.values()):
            self.fill(rows[index : index + 1], final.columns)
        frames = np.array([final.frame for final in finals.values()])
        self._write(lanes, self.written[lanes], frames, rows)
        self._age[lanes] = 0

    def truncate_before_last(self, lanes: list[int]) -> None:
        """End these lanes' episodes at their newest rows, whose steps are forgotten."""
        self._rows["playable"][self._slots(np.array(lanes), self.written[lanes] - 1)] = False
        self._age[lanes] = 0

    @property
    def is_unplayable(self) -> bool:
        return not self._rows["playable"].any()

    def extend(self, lane: int, frames: Array, rows: Array) -> None:
        """Append ready-made rows to one lane, with or without the optional fields."""
        given, rows = rows, self.blank(len(rows))
        for name in set(given.dtype.names or ()) & set(rows.dtype.names or ()):
            rows[name] = given[name]
        most = self.layout.depth - self.layout.task.frame_stack - self.layout.horizon
        for begin in range(0, len(rows), most):
            part = slice(begin, begin + most)
            numbers = self.written[lane] + np.arange(len(rows[part]))
            self._write(np.full_like(numbers, lane), numbers, frames[part], rows[part])

    def _write(self, lanes: Array, numbers: Array, frames: Array, rows: Array) -> None:
        layout = self.layout
        slots = self._slots(lanes, numbers)
        self._frames.write(slots, frames)
        self._rows[slots] = rows
        self.written += np.bincount(lanes, minlength=layout.lanes)

        losing_history = numbers + layout.task.frame_stack - 1
        if (is_overwritten := losing_history >= layout.depth).any():
            self.sampler.remove(self._slots(lanes, losing_history)[is_overwritten])
        complete = numbers - layout.horizon
        slots = self._slots(lanes, complete)[complete >= 0]
        self.sampler.add(slots[self._rows["playable"][slots]])

    def sample(self, size: int, n_step: int, gamma: float, beta: float) -> Batch:
        slots, weight = self.sampler.sample(size, beta)
        columns, lengths = self._transitions(slots, n_step, gamma)
        looks = self._looks(lengths)
        seen = np.concatenate([self._shifted(slots, steps) for steps in looks.values()])
        observations = self._frames.observations(self._stacks(seen))
        for index, name in enumerate(looks):
            columns[name] = observations[index * size : (index + 1) * size]
        return Batch(slots, columns | {"weight": weight})

    def _looks(self, lengths: Array) -> dict[str, Any]:
        """The columns of observations, and how many steps ahead each lies."""
        looks = {"obs": 0, "next_obs": lengths}
        return looks | {"following_obs": 1} if self.layout.looks_one_step_on else looks

    def _transitions(self, slots: Array, n_step: int, gamma: float) -> tuple[dict[str, Any], Array]:
        """All columns but the observations, and the steps [B] in each return."""
        rows = self._rows.take(self._shifted(slots, np.arange(n_step + 1)[:, None]))  # [n + 1, B]
        length = self._return_lengths(rows)
        end = length, np.arange(len(slots))
        discounts = self._discounts(rows, gamma)
        weights = discounts[:-1] * (np.arange(n_step)[:, None] < length)  # of each step's reward
        is_terminal = rows["terminated"][length - 1, end[1]]
        columns = {
            "action": rows["action"][0].astype(np.int64),
            "reward": _summed(rows["reward"], weights),
            "discount": np.where(is_terminal, 0.0, discounts[end]).astype(np.float32),
        }
        for column in self.layout.columns:
            name, stored = column.name, rows[column.field[0]]
            if column.use is Use.STATE:
                columns[name] = np.ascontiguousarray(column.unpacked(stored[0]))
                columns[f"next_{name}"] = column.unpacked(stored[end])
                if self.layout.looks_one_step_on:
                    columns[f"following_{name}"] = np.ascontiguousarray(column.unpacked(stored[1]))
            elif column.use is Use.SUMMED:
                columns[name] = _summed(stored, weights)
        return columns, length

    def _return_lengths(self, rows: Array) -> Array:
        """The steps [B] in each return."""
        stops = rows["terminated"][:-1] | ~rows["playable"][1:]
        for column in self.layout.columns:
            if column.use is Use.STOP:
                stops |= rows[column.name][1:]
        stops[-1] = True
        return stops.argmax(axis=0) + 1

    def _discounts(self, rows: Array, gamma: float) -> Array:
        """[n + 1, B], for what comes that many steps on."""
        discounts = np.repeat(gamma ** np.arange(len(rows))[:, None], rows.shape[1], axis=1)
        for column in self.layout.columns:
            if column.use is Use.FACTOR:
                discounts[1:] *= rows[column.name][:-1].cumprod(axis=0)
        return discounts

    def update_priorities(self, slots: Array, errors: Array) -> None:
        """Give sampled transitions their new errors, before anything else is added."""
        self.sampler.update_priorities(slots, errors)

    def _shifted(self, slots: Array, rows: Array | int) -> Array:
        return (slots + rows * self.layout.lanes) % self.layout.slots

    def _stacks(self, slots: Array) -> Array:
        """The slots [stack, B] of the frames that make each slot's observation."""
        if self.layout.task.frame_stack == 1:
            return slots[None]
        # Early in an episode the first frame stands in for those before it, as it did when acting.
        back = np.arange(self.layout.task.frame_stack)[::-1, None]
        back = np.minimum(back, self._rows["age"][slots])
        return self._shifted(slots, -back)

    def pixel_statistics(self) -> tuple[Array, Array]:
        """Each pixel's mean and standard deviation over the frames that are held."""
        total, squares = np.zeros((2, *self.layout.task.frame_shape))
        for block in self.blocks(self.oldest):
            total += block.frames.sum(axis=0, dtype=np.float64)
            squares += np.square(block.frames, dtype=np.float64).sum(axis=0)
        mean = total / len(self)
        return mean, np.sqrt(np.maximum(squares / len(self) - mean**2, 0))

    def some_frames(self) -> Array:
        """About a thousand, evenly from all that are held."""
        stride = -(-len(self) // _FRAMES_FOR_STATISTICS)
        return np.concatenate([block.frames[::stride].copy() for block in self.blocks(self.oldest)])

    def newest_frames(self, steps: int) -> Array:
        """About a thousand, evenly from each lane's last `steps` rows."""
        slots = self._newest_slots(steps)
        return self._frames.gather(slots[:: -(-len(slots) // _FRAMES_FOR_STATISTICS)])

    def newest(self, column: str, steps: int) -> Array:
        return self._rows[column][self._newest_slots(steps)]

    def _newest_slots(self, steps: int) -> Array:
        back = np.arange(1, min(steps, (self.written - self.oldest).min()) + 1)
        return self._slots(self._all_lanes[:, None], self.written[:, None] - back).ravel()

    def background(self) -> Array:
        """Each pixel's median."""
        return np.median(self.some_frames(), axis=0)

    def blocks(self, since: Array) -> Iterator[Block]:
        """The held rows from each lane's number in `since` on, a little at a time."""
        most = max(1, _BLOCK_BYTES // (self.layout.task.frame_bytes + BYTES_BESIDE_FRAME))
        for lane, begin in enumerate(np.maximum(since, self.oldest).tolist()):
            for start in range(begin, self.written[lane], most):
                slots = self._slots(lane, np.arange(start, min(start + most, self.written[lane])))
                yield Block(lane, start, self._frames.gather(slots), self._rows[slots])

    def load_block(self, block: Block) -> None:
        """Put saved rows back, after `load_state_dict`."""
        numbers = block.start + np.arange(len(block.rows))
        held = slice(max(0, self.oldest[block.lane] - block.start), None)
        slots = self._slots(block.lane, numbers[held])
        self._frames.write(slots, block.frames[held])
        self._rows[slots] = block.rows[held]

    def state_dict(self) -> State:
        """All but the rows, which are too large to copy: those travel as `blocks`."""
        return {
            "task": self.layout.task.signature,
            "written": self.written,
            "oldest": self.oldest,
            "age": self._age,
            "sampler": self.sampler.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.written[:], self._age[:] = state["written"], state["age"]
        self.sampler.load_state_dict(state["sampler"])


def _summed(values: Array, weights: Array) -> Array:
    return (values[:-1] * weights).sum(axis=0).astype(np.float32)
