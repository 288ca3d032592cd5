import numpy as np
import pytest
from training import Corridor

from vrail_pl import InputError, ReplayDataModule
from vrail_pl.replay.buffer_kernels import TERMINAL


def random_play(data, steps, seed=0):
    """The (state, action, reward, next state, terminated) of each step."""
    collector, rng, played = data.collector, np.random.default_rng(seed), []
    collector.max_steps = steps
    while not collector.out_of_steps:
        while collector.begin_episode():
            while collector.running:
                state, action = collector.reader.values[0], int(rng.integers(2))
                reward = collector.step(action)
                played.append(
                    (state, action, reward, collector.reader.values[0], collector.terminated)
                )
    return played


@pytest.mark.parametrize("seed", range(12))
def test_the_ring_holds_the_latest_transitions_and_none_across_episodes(seed):
    data = ReplayDataModule({"id": Corridor, "max_episode_steps": 7}, capacity=16 + seed)
    played = random_play(data, 10 + 9 * seed, seed)
    frames, values = data.buffer.ring.frames, data.buffer.ring.values[:, 0]
    slots = data.buffer.left_slots()
    following = (slots + 1) % data.buffer.capacity
    ended = frames["status"][following] == TERMINAL
    columns = (
        values[slots],
        frames["action"][slots],
        frames["reward"][slots],
        values[following],
        ended,
    )
    assert len(slots) >= min(len(played), data.buffer.capacity // 2)
    assert list(zip(*columns, strict=True)) == played[-len(slots) :]


def test_distinct_states_come_once_each_and_terminal_ones_never():
    data = ReplayDataModule(Corridor)
    random_play(data, 200)
    assert sorted(data.sample_states().values[:, 0]) == [0, 1, 2, 3]


def test_replayed_states_come_as_often_as_they_were_visited():
    data = ReplayDataModule(Corridor, fit_states="replayed")
    played = random_play(data, 200)
    assert sorted(data.sample_states().values[:, 0]) == sorted(step[0] for step in played)


def test_a_replay_too_large_for_memory_is_refused_before_it_is_allocated():
    with pytest.raises(InputError, match=r"data\.capacity to at most"):
        ReplayDataModule("CartPole-v1", capacity=2**31 - 1)
