import numpy as np
import pytest
from gymnasium import spaces

from vrail_pl import InputError
from vrail_pl.features.actions import Actions

PAIR = spaces.MultiDiscrete([2, 3], start=[1, -1])
NESTED = spaces.Dict(move=spaces.Discrete(2), use=spaces.Tuple([spaces.Discrete(1), PAIR]))


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (PAIR, 6),
        (spaces.MultiBinary((1, 3)), 8),
        (spaces.Box(-1, 1, (), np.int8), 3),
        (spaces.Dict({7: spaces.Discrete(2)}), 2),
        (NESTED, 12),
    ],
)
def test_the_numbers_cover_the_space_once(space, count):
    actions = Actions.model_validate_json(Actions.of(space).model_dump_json())
    chosen = [actions.for_env(number) for number in range(actions.n)]
    assert all(action in space for action in chosen)
    assert len(set(map(repr, chosen))) == actions.n == count


@pytest.mark.parametrize(
    "mask",
    [np.array([0, 1, 1, 0, 1]), ([0, 1], [1, 0, 1]), [[0, 1], [1, 0, 1]], [0, 0, 0, 1, 0, 1]],
)
def test_a_mask_may_list_each_choices_options_or_every_action(mask):
    actions = Actions.of(PAIR)
    allowed = [actions.for_env(x).tolist() for x in np.flatnonzero(actions.flat_mask(mask))]
    assert allowed == [[2, -1], [2, 1]]


def test_a_mask_may_be_nested_like_its_space():
    actions = Actions.of(NESTED)
    mask = {"use": ([1], ([0, 1], [0, 0, 1])), "move": [1, 0]}
    (number,) = np.flatnonzero(actions.flat_mask(mask))
    assert spaces.flatten(NESTED, actions.for_env(number)).tolist() == [1, 0, 1, 0, 1, 0, 0, 1]


def test_unusable_spaces_and_masks_are_refused():
    with pytest.raises(InputError, match="DiscretizeAction"):
        Actions.of(spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]))
    with pytest.raises(InputError, match="over the limit of 4,096"):
        Actions.of(spaces.MultiBinary(64))
    with pytest.raises(InputError, match="2 entries for 3 actions"):
        Actions.of(spaces.Discrete(3)).flat_mask([1, 1])
