"""Where an MLP's numbers are, in the one block of memory that the kernels work on.

A layer's weights are stored as [inputs, outputs] with the bias as a last row, so a one-hot input
is a row to add and needs no multiplying.
"""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import constants

LAYER = np.dtype(
    [
        ("inputs", np.int64),  # that are multiplied: in the first layer, the continuous ones
        ("outputs", np.int64),
        ("step", np.int64),  # between rows of the weights, the activations and their gradients
        ("weights", np.int64),  # from the start of a copy of the parameters
        ("bias", np.int64),
        ("source", np.int64),  # the activations that come in
        ("source_step", np.int64),
        ("sums", np.int64),  # before the ReLU, where they are normalised
        ("gains", np.int64),  # for each row of those: 1 / deviation
        ("used", np.int64),  # a row that is 1 for each output and 0 in the padding
        ("activations", np.int64),
        ("deltas", np.int64),  # the gradients of the activations
    ]
)
# The copies of the parameters, in order, at the start of the memory.
ONLINE, TARGET, AVERAGE, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = constants(6)


class Mlp(NamedTuple):
    memory: np.ndarray  # float32
    layers: np.ndarray  # LAYER
    size: int  # of one copy of the parameters
    zeros: int  # where a row of zeros is
    one: int  # where a one is
    transposed: int  # where there is room for a layer's transposed weights
    head: int  # where the last layer's transposed weights are
    head_gradient: int  # and their gradient
    head_step: int  # between rows of those two
    per_row: tuple[int, int]  # where there is room for a number for each state, twice
    normalised: bool  # the hidden layers are
    dueling: bool  # the last output is the state's value
    continuous: np.ndarray  # int64: the positions of the continuous features
    center: np.ndarray  # float32 [features]
    scale: np.ndarray
    has_categories: bool
    # float32 [features], in whole vectors. A feature's label selects the row `first_rows + label`
    # if it is above `skipped_labels`, which is infinite for a number.
    first_rows: np.ndarray
    skipped_labels: np.ndarray
    background_rows: np.ndarray  # int64: the rows of the skipped labels, and then the bias's
    replaced_rows: np.ndarray  # int64 [rows]: the background's row in place of each, or a blank one
    selected: np.ndarray  # float32: the rows that the last inputs selected, end to end
    selected_ends: np.ndarray  # int64 [batch + 1]
