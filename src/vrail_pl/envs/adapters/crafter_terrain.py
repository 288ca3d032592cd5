"""Crafter's worlds, cell for cell, from whole noise fields rather than one value at a time."""

from typing import Any

import numpy as np
from crafter import constants, objects
from opensimplex import OpenSimplex
from opensimplex.internals import _noise3

from vrail_pl._utils.jit import kernel

# A name, the cells that may get it, and the level that a uniform draw must exceed, if any.
_Rule = tuple[str, np.ndarray, float | None]


def generate_world(world: Any, player: Any) -> None:
    """The same cells, creatures and random draws as `crafter.worldgen.generate_world`."""
    simplex = OpenSimplex(world.random.randint(0, 2**31 - 1))
    xs, ys = map(np.arange, world.area)

    def noise(layer: int, size: int, xs: np.ndarray = xs, ys: np.ndarray = ys) -> np.ndarray:
        return _noise_field(xs / size, ys / size, layer, simplex._perm, simplex._perm_grad_index3)

    distance = np.sqrt(np.add.outer((xs - player.pos[0]) ** 2, (ys - player.pos[1]) ** 2))
    clearing = 1 / (1 + np.exp(-(4 - distance + 2 * noise(8, 3))))
    wetness = noise(3, 15) + 0.15 * noise(3, 5) + 0.1 - 2 * clearing
    height = (noise(0, 15) + 0.3 * noise(0, 5)) / 1.3 - (4 * clearing + 0.3 * wetness)
    rock, peak = height > 0.15, height > 0.3
    cave = peak & (noise(6, 7) > 0.15)
    seam = np.maximum(noise(7, 3, 2 * xs, ys / 5), noise(7, 3, xs / 5, 2 * ys))
    tunnel = rock & ~cave & (seam > 0.4)
    terrain: list[_Rule] = [
        ("grass", clearing > 0.5, None),
        ("path", cave | tunnel, None),
        ("coal", rock & (noise(1, 8) > 0), 0.85),
        ("iron", rock & (noise(2, 6) > 0.4), 0.75),
        ("diamond", height > 0.18, 0.994),
        ("lava", peak & (noise(6, 5) > 0.35), None),
        ("stone", rock, None),
        ("sand", (wetness > 0.25) & (wetness <= 0.35) & (noise(4, 9) > -0.2), None),
        ("water", wetness > 0.3, None),
        ("tree", noise(5, 7) > 0, 0.8),
        ("grass", np.ones(world.area, bool), None),
    ]
    ids = world._mat_ids
    cells = np.array([ids[name] for name, *_ in terrain])[_first_rule(terrain, world.random)]
    world._mat_map[:] = cells

    walkable = np.isin(cells, [ids[name] for name in constants.walkable])
    creatures: list[_Rule] = [
        ("Cow", (cells == ids["grass"]) & (distance > 3), 0.985),
        ("Zombie", walkable & (distance > 10), 0.993),
        ("Skeleton", (cells == ids["path"]) & tunnel, 0.95),
    ]
    chosen = _first_rule(creatures, world.random)
    for place in np.argwhere(chosen >= 0):
        name = creatures[chosen[tuple(place)]][0]
        prey = [] if name == "Cow" else [player]
        world.add(getattr(objects, name)(world, place, *prey))


def _first_rule(rules: list[_Rule], random: np.random.RandomState) -> np.ndarray:
    """For each cell, the number of the first rule that takes it, or −1."""
    allowed = np.stack([cells for _, cells, _ in rules], axis=-1)
    levels = np.array([np.nan if level is None else level for *_, level in rules])
    # How many draws are needed is known only afterwards, so the generator is wound back.
    state = random.get_state()
    draws = random.random_sample(allowed[..., ~np.isnan(levels)].sum())
    chosen, used = _draw_rules(allowed, levels, draws)
    random.set_state(state)
    random.random_sample(used)
    return chosen


@kernel
def _draw_rules(
    allowed: np.ndarray, levels: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, int]:
    chosen, used = np.full(allowed.shape[:2], -1), 0
    for x, y in np.ndindex(chosen.shape):
        for rule, level in enumerate(levels):
            if allowed[x, y, rule]:
                is_certain = np.isnan(level)
                used += not is_certain
                if is_certain or draws[used - 1] > level:
                    chosen[x, y] = rule
                    break
    return chosen, used


@kernel
def _noise_field(
    xs: np.ndarray, ys: np.ndarray, layer: int, permutation: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    # The library's own noise3array starts a pool of threads, after which forking is unsafe.
    field = np.empty((len(xs), len(ys)))
    for x, y in np.ndindex(field.shape):
        field[x, y] = _noise3(xs[x], ys[y], layer, permutation, gradients)
    return field
