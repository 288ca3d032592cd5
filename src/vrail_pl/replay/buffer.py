"""The replay buffer: each observation once, with its raw reward and current potential."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.jit import bind, handle
from vrail_pl.features.feature import category_counts
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States, Task, Trajectory
from vrail_pl.replay import buffer_kernels as kernels
from vrail_pl.replay.buffer_kernels import COPIES, FRAME, LEFT, NEWEST, SIZE, TERMINAL, Ring
from vrail_pl.replay.distinct_kernels import distinct_slots
from vrail_pl.shaping.formula import shaped_reward
from vrail_pl.shaping.potential import PotentialFunction

MAX_BYTES = 16 << 30
_MOST_STATE_ACTIONS = 1 << 20
_STORED_FIELDS = ("action", "status", "reward", "cell", "successor", "curiosity", "gap")


def state_count(task: Task) -> int:
    """How many observations there can be, or zero if they are too many to number."""
    states = math.prod(category_counts(task.features).tolist())
    return states if states * task.n_actions <= _MOST_STATE_ACTIONS else 0


def slot_bytes(task: Task) -> int:
    pixels = sum(map(math.prod, task.image_shapes))
    return FRAME.itemsize + 4 * len(task.features) + task.masked * task.n_actions + pixels


def largest_capacity(task: Task) -> int:
    return MAX_BYTES // slot_bytes(task)


class ReplayBuffer:
    """A ring of observations, each with the transition that leaves it.

    Args:
        reader: Holds the observation and mask that `append` stores.
        capacity: The most observations. An episode takes one more than it has steps.
        copies: How many copies of the environment take turns to append one observation each.
    """

    def __init__(self, reader: Reader, capacity: int, copies: int = 1) -> None:
        self.reader, self.capacity = reader, capacity
        self.potential: PotentialFunction | None = None
        task = reader.task
        if capacity > largest_capacity(task):
            raise InputError(
                f"A replay of {capacity:,} observations needs {capacity * slot_bytes(task) >> 30} "
                f"GiB, over the limit of {MAX_BYTES >> 30}. Set data.capacity to at most "
                f"{largest_capacity(task)}."
            )
        counts = category_counts(task.features)
        self.images = tuple(np.zeros((capacity, *x.shape), np.uint8) for x in reader.images)
        self.ring = Ring(
            frames=np.zeros(capacity, FRAME),
            values=np.zeros((capacity, len(counts)), np.float32),
            masks=np.zeros((capacity * task.masked, task.n_actions), bool),
            cells=state_count(task),
            counts=counts,
            cursor=np.array([-1, 0, copies], np.int64),
            incoming_values=reader.values,
            incoming_mask=reader.mask,
        )
        self._rewards = self.ring.frames["reward"]
        self.handle = handle(self.ring)
        self._append = bind(kernels.append, (self.handle,), 0, 0.0, 0, 0.0)

    def __len__(self) -> int:
        return int(self.ring.cursor[SIZE])

    @property
    def newest(self) -> int:
        return int(self.ring.cursor[NEWEST])

    @property
    def copies(self) -> int:
        return int(self.ring.cursor[COPIES])

    def append(self, action: int, reward: float, status: int) -> None:
        """Store what the reader last read, as the result of `action` in its copy's last state."""
        potential = self.potential.at(self.reader.values) if self.potential else 0.0
        slot = self._append(action, reward, status, potential)
        if self.images:
            for stored, image in zip(self.images, self.reader.images, strict=True):
                stored[slot] = image

    def set_potential(self, potential: PotentialFunction | None) -> None:
        if potential is not self.potential:
            self.potential = potential
            stored = self.ring.values[: len(self)]
            self.ring.frames["potential"][: len(self)] = potential(stored) if potential else 0

    def states(self, slots: np.ndarray) -> States:
        masks = self.ring.masks[slots] if len(self.ring.masks) else None
        return States(self.ring.values[slots], tuple(x[slots] for x in self.images), masks)

    def left_slots(self) -> np.ndarray:
        """The slots of the states that the agent has acted in, oldest first."""
        slots = np.flatnonzero(self.ring.frames["status"][: len(self)] == LEFT)
        return np.roll(slots, -np.searchsorted(slots, self.newest))

    def values(self, slots: np.ndarray) -> np.ndarray:
        """The feature values [n, features] of `slots`, without their images and masks."""
        return self.ring.values[slots]

    def latest_values(self, most: int, turns_ago: int = 0) -> np.ndarray:
        """The last `most` observations' values, oldest first, of the copy that appended then."""
        slots = self._latest_slots(most * self.copies)[::-1]
        return self.values(slots[turns_ago :: self.copies][::-1])

    def recall_newest(self) -> None:
        """Put the newest observation back into the reader."""
        for array, stored in zip(self.reader.arrays, (self.ring.values, *self.images), strict=True):
            array[...] = stored[self.newest]
        if len(self.ring.masks):
            self.reader.mask[...] = self.ring.masks[self.newest]

    def rewards(self) -> np.ndarray:
        """Of every transition, in the order that each copy gave them."""
        frames = self.ring.frames[np.concatenate(self._streams())]
        return frames["reward"][frames["status"] == LEFT].astype(float)

    def has_signal(self, most: int) -> bool:
        """Whether the last `most` observations hold two different rewards, or a termination."""
        frames = self.ring.frames[self._latest_slots(most)]
        rewards = frames["reward"][frames["status"] == LEFT]
        return bool((frames["status"] == TERMINAL).any() or (rewards != rewards[:1]).any())

    def _latest_slots(self, most: int) -> np.ndarray:
        """Oldest first. Those from before the ring wrapped are negative, so count from its end."""
        return np.arange(1 - min(most, len(self)), 1) + self.newest

    def _streams(self) -> list[np.ndarray]:
        """The slots of each copy, oldest first."""
        slots = self._latest_slots(len(self))
        return [slots[first :: self.copies] for first in range(self.copies)]

    def episode_numbers(self, slots: np.ndarray) -> np.ndarray:
        """A number for each of `slots` that the states of one episode share."""
        ordered, numbers = np.concatenate(self._streams()), np.zeros(len(self), np.int64)
        is_last = self.ring.frames["status"][ordered] != LEFT
        numbers[ordered] = np.cumsum(is_last) - is_last
        return numbers[slots]

    def trajectories(self, most: int) -> list[Trajectory]:
        """The latest `most` whole episodes as they ended, or else the part of the newest."""
        frames, whole, newest = self.ring.frames, list[np.ndarray](), list[np.ndarray]()
        for slots in filter(len, self._streams()):
            bounds = [0, *(np.flatnonzero(frames["status"][slots] != LEFT) + 1)]
            newest.append(slots[bounds[-2] :])
            # The oldest may have lost its start, and the newest may not have ended.
            if len(self) == self.capacity:
                del bounds[0]
            if frames["status"][slots[-1]] != TERMINAL:
                del bounds[-1]
            whole += [slots[start:end] for start, end in pairwise(bounds[-most - 1 :])]
        return [
            Trajectory(
                self.values(episode),
                frames["action"][episode[:-1]],
                frames["reward"][episode[:-1]].astype(float),
                bool(frames["status"][episode[-1]] == TERMINAL),
                self.states(episode[-1:]),
            )
            for episode in sorted(whole or newest, key=lambda slots: slots[-1])[-most:]
            if len(episode) > 1
        ]

    def add_reward(self, slot: int, bonus: float) -> None:
        """Add to the stored reward of the transition that leaves `slot`."""
        self._rewards[slot] += bonus

    def typical_reward(self, gamma: float) -> float:
        """A size that is proportional to the rewards, or zero if nothing has been rewarded."""
        frames, slots = self.ring.frames, self.left_slots()
        rewards = self._rewards[slots].astype(float)
        if not rewards.any():
            # A frozen potential teaches a sparse task something before its first reward.
            potential = frames["potential"].astype(float)
            arrival = potential[frames["successor"][slots]]
            rewards = shaped_reward(rewards, gamma, potential[slots], arrival, False)
        sizes = np.abs(rewards[rewards != 0])
        if not len(sizes):
            return 0.0
        # The median ignores rare penalties. Where rewards are sparse, values differ by less.
        return float(np.quantile(sizes, 0.5, method="lower") * math.sqrt(len(sizes) / len(slots)))

    def sample_slots(self, size: int, rng: np.random.Generator, *, distinct: bool) -> np.ndarray:
        """Up to `size` states that the agent has acted in. With `distinct`, none comes twice."""
        slots = self.left_slots()
        if distinct and self.ring.cells:
            latest = np.full(self.ring.cells, -1)
            np.maximum.at(latest, self.ring.frames["cell"][slots], np.arange(len(slots)))
            slots = slots[latest[latest >= 0]]
        elif distinct:
            slots = rng.choice(slots, min(2 * size, len(slots)), replace=False)
            slots = distinct_slots(self.ring.values, slots)
        return rng.choice(slots, size, replace=False) if len(slots) > size else slots

    def state_dict(self) -> dict[str, np.ndarray]:
        """Views of the filled part. Potentials are left out, as the agent sets them again."""
        ring, size = self.ring, len(self)
        return {
            "cursor": ring.cursor,
            "values": ring.values[:size],
            "masks": ring.masks[:size],
            **{name: ring.frames[name][:size] for name in _STORED_FIELDS},
            **{f"image_{number}": x[:size] for number, x in enumerate(self.images)},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        size, newest = int(state["cursor"][SIZE]), int(state["cursor"][NEWEST])
        if size > self.capacity or (newest + 1 < size < self.capacity):
            raise InputError(
                f"The stored replay holds {size:,} observations; set capacity to that."
            )
        self.ring.frames[size : len(self)] = 0
        # Format version 1 had one copy, and none of these fields.
        self.ring.cursor[:] = [*state["cursor"], 1][:3]
        unknown = {"successor": np.arange(1, size + 1) % self.capacity, "curiosity": 0}
        state = {**unknown, "gap": np.inf, **state, "cursor": self.ring.cursor}
        for name, view in self.state_dict().items():
            view[:] = state[name]
        self.ring.frames["potential"][:size] = 0
        self.potential = None
