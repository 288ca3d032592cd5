import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toy_envs import Sampled

from vrail_pl import InputError
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.envs.playing import Player
from vrail_pl.features.describing import describe
from vrail_pl.features.reading import Reader


def task_of(shape, first, high=255, **settings):
    space = spaces.Box(0, high, shape, np.uint8)
    return describe(Sampled(space), observation=np.full(shape, first, np.uint8), **settings)


def labels_now(player):
    named = zip(player.task.features, player.reader.values, strict=True)
    return {feature.name: feature.labels[int(value)] for feature, value in named}


def minigrid(name, *wrappers, **features):
    pytest.importorskip("minigrid")
    stack = [f"minigrid.wrappers:{wrapper}" for wrapper in wrappers]
    player = Player(EnvSettings(id=f"minigrid:{name}", wrappers=stack), FeatureSettings(**features))
    player.reset(0)
    return player


@pytest.mark.parametrize(
    ("shape", "first", "settings", "last_label"),
    [
        ((4, 4), 0, {"high": 11}, "11"),
        ((8, 8, 3), 5, {}, "15+"),
        ((8, 8, 20), 1, {}, "1+"),
        ((8, 8, 3), 200, {"codes": 40}, "39+"),
        ((8, 8, 3), 200, {}, None),
        ((8, 8, 3), 0, {}, None),
        ((8, 8, 3), 5, {"codes": 0}, None),
        ((40, 40), 5, {}, None),
        ((4, 4), 12, {"high": 11}, None),
        ((4, 4), 1, {"high": 100}, None),
        ((2, 9), 1, {"high": 3}, None),
    ],
)
def test_only_small_grids_of_codes_become_categories(shape, first, settings, last_label):
    labels = task_of(shape, first, **settings).features[0].labels
    assert (labels[-1] if labels else None) == last_label


@pytest.mark.parametrize(
    ("space", "entry", "cell"),
    [
        (spaces.Box(0, 1, (5, 5, 9), bool), (1, 2, 7), (1, 2, 7)),
        (spaces.MultiBinary((2, 4, 6)), (1, 2, 5), (2, 5, 1)),
        (spaces.Box(0, 3, (2, 4, 4, 3), int), (1, 0, 3, 2), (0, 3, 5)),
        (spaces.Box(-1, 1, (3, 4)), (2, 1), (2, 1, 0)),
    ],
)
def test_each_feature_knows_its_cell(space, entry, cell):
    task, grid = describe(Sampled(space)), np.zeros(space.shape, space.dtype)
    grid[entry] = 1
    drawn = Reader(task).read(grid)[task.grids["obs"]]
    assert np.argwhere(drawn).tolist() == [list(cell)]
    assert task.features[task.grids["obs"][cell]].cell == cell


def test_a_code_beyond_the_guess_still_trains_and_is_reported_once():
    reader = Reader(task_of((8, 8), 5))
    with pytest.warns(UserWarning, match="features.codes") as caught:
        assert [reader.read(np.full((8, 8), x))[0] for x in (15, 16, 200)] == [15] * 3
    assert len(caught) == 1


@pytest.mark.parametrize(("then", "now"), [(200, 5), (5, 200), (1, 5)])
def test_a_stored_task_is_read_as_it_was_whatever_comes_first(then, now):
    stored = task_of((8, 8, 6), then)
    assert task_of((8, 8, 6), now, like=stored.features) == stored
    assert not task_of((8, 8, 6), now).reads_like(stored)


def test_minigrid_is_read_as_it_comes():
    player = minigrid("MiniGrid-Empty-5x5-v0")
    seen = labels_now(player)
    assert (len(seen), seen["direction"], player.task.images) == (148, "east", ())
    # The goal is two cells ahead and two to the right of the agent, who is at the bottom centre.
    assert (seen["image[5,4].object"], seen["image[5,4].color"]) == ("goal", "green")
    assert player.task.features[player.task.grids["image"][4, 5, 0]].name == "image[5,4].object"
    assert minigrid("MiniGrid-Empty-5x5-v0", codes=0).task.images


def test_minigrids_own_wrappers_keep_the_names_true():
    flags = labels_now(
        minigrid("MiniGrid-Empty-5x5-v0", "OneHotPartialObsWrapper", "ImgObsWrapper")
    )
    assert (flags["obs[5,4].goal"], flags["obs[5,4].wall"]) == ("1+", "0")
    whole = labels_now(minigrid("MiniGrid-Empty-5x5-v0", "FullyObsWrapper"))
    assert (whole["image[1,1].object"], whole["image[1,1].state"]) == ("agent", "0")
    assert minigrid("MiniGrid-Empty-5x5-v0", "RGBImgPartialObsWrapper").task.images


def test_a_mission_that_varies_is_read_word_by_word():
    player = minigrid("MiniGrid-GoToObject-6x6-N2-v1")
    for seed in range(5):
        player.reset(seed)
        seen = labels_now(player)
        assert player.observation["mission"] == "go to the {} {}".format(
            seen["mission[0]"], seen["mission[1]"]
        )


def test_free_text_is_refused_when_it_changes_and_the_remedy_works():
    with pytest.raises(InputError, match="DictObservationSpaceWrapper"):
        minigrid("BabyAI-GoToObj-v0").reset(1)
    minigrid("BabyAI-GoToObj-v0", "DictObservationSpaceWrapper").reset(1)


def test_an_environments_channels_are_not_named_behind_an_unknown_wrapper():
    env = minigrid("MiniGrid-Empty-5x5-v0", "ImgObsWrapper").env
    flipped = gym.wrappers.TransformObservation(env, np.flip, None)
    assert Player(EnvSettings(id=flipped)).task.features[0].name == "obs[0,0,0]"
