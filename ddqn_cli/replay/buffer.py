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
from typing import NamedTuple

import numpy as np

from ddqn_cli.replay.frames import FrameStore
from ddqn_cli.replay.samplers import Sampler
from ddqn_cli.types import Array, Batch, Block, State, TaskSpec, Transitions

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
    horizon: int  # the longest return, in steps
    cuts_returns: bool = False  # before a random action

    @property
    def depth(self) -> int:
        """Rows in each lane's ring."""
        return -(-self.capacity // self.lanes)

    @property
    def row(self) -> np.dtype[np.void]:
        """Where they are needed, a row also marks the illegal actions, and a random one."""
        bits = [("illegal", "u1", (-(-len(self.task.actions) // 8),))]
        flag = [("explored", "?")]
        return np.dtype(ROW.descr + bits * self.task.is_masked + flag * self.cuts_returns)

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
        rows = np.zeros(self.layout.lanes, self._rows.dtype)
        rows["action"], rows["reward"], rows["age"] = step.action, step.reward, self._age
        rows["terminated"], rows["playable"] = step.terminated, True
        if self.layout.cuts_returns and step.explored is not None:
            rows["explored"] = step.explored
        if step.mask is not None:
            rows["illegal"] = np.packbits(~step.mask, axis=1)
        self._write(self._all_lanes, self.written.copy(), step.frame, rows)
        self._age = np.minimum(self._age + 1, _OLDEST_AGE)
        if step.final_frames:
            self.truncate(step.final_frames, step.final_masks)
        self._age[step.last] = 0

    def truncate(
        self, final_frames: dict[int, Array], masks: dict[int, Array] | None = None
    ) -> None:
        """End these lanes' episodes where they stand, each with the frame that it showed last."""
        lanes = np.array(list(final_frames))
        rows = np.zeros(len(lanes), self._rows.dtype)
        if masks:
            rows["illegal"] = np.packbits([~masks[lane] for lane in final_frames], axis=1)
        rows["age"] = self._age[lanes]
        self._write(lanes, self.written[lanes], np.array(list(final_frames.values())), rows)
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
        given, rows = rows, np.zeros(len(rows), self._rows.dtype)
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
        np.add.at(self.written, lanes, 1)

        losing_history = numbers + layout.task.frame_stack - 1
        self.sampler.remove(self._slots(lanes, losing_history)[losing_history >= layout.depth])
        complete = numbers - layout.horizon
        slots = self._slots(lanes, complete)[complete >= 0]
        self.sampler.add(slots[self._rows["playable"][slots]])

    def sample(self, size: int, n_step: int, gamma: float, beta: float) -> Batch:
        slots, weight = self.sampler.sample(size, beta)
        ahead = self._shifted(slots, np.arange(n_step + 1)[:, None])  # [n + 1, B]
        terminated = self._rows["terminated"][ahead[:-1]]
        stops = terminated | ~self._rows["playable"][ahead[1:]]
        if self.layout.cuts_returns:
            stops |= self._rows["explored"][ahead[1:]]
        stops[-1] = True
        length, column = stops.argmax(axis=0) + 1, np.arange(size)

        delay = np.arange(n_step)[:, None]
        reward = (self._rows["reward"][ahead[:-1]] * gamma**delay * (delay < length)).sum(axis=0)
        discount = np.where(terminated[length - 1, column], 0.0, gamma**length)
        next_slots = ahead[length, column]
        both = self._frames.observations(self._stacks(np.append(slots, next_slots)))
        return Batch(
            obs=both[:size],
            action=self._rows["action"][slots].astype(np.int64),
            reward=reward.astype(np.float32),
            discount=discount.astype(np.float32),
            next_obs=both[size:],
            weight=weight,
            slot=slots,
            mask=self._masks(slots),
            next_mask=self._masks(next_slots),
        )

    def _masks(self, slots: Array) -> Array | None:
        task = self.layout.task
        if not task.is_masked:
            return None
        return np.unpackbits(self._rows["illegal"][slots], axis=1, count=len(task.actions)) == 0

    def update_priorities(self, slots: Array, errors: Array) -> None:
        """Give sampled transitions their new errors, before anything else is added."""
        self.sampler.update_priorities(slots, errors)

    def _shifted(self, slots: Array, rows: Array) -> Array:
        return (slots + rows * self.layout.lanes) % self.layout.slots

    def _stacks(self, slots: Array) -> Array:
        """The slots [stack, B] of the frames that make each slot's observation."""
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

    def newest_rewards(self, steps: int) -> Array:
        return self._rows["reward"][self._newest_slots(steps)]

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
