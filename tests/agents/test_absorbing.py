import numpy as np
import pytest
import torch
from training import modules, play

from vrail_pl import InputError, Potential
from vrail_pl.features.task import States


@pytest.mark.parametrize("env", ["CartPole-v1", "Taxi-v4"])
def test_compiled_passes_give_the_values_that_torch_does(env):
    data, agent = modules(env)
    play(data, agent, 1200)
    states = data.sample_states()
    with torch.no_grad():
        expected = agent(states).numpy()
    np.testing.assert_allclose(agent.values.q_values(states), expected, atol=1e-4 * expected.std())


def test_a_category_without_a_row_of_weights_is_refused():
    _, agent = modules("Taxi-v4")
    with pytest.raises(InputError, match="Column 1 must hold whole numbers from 0 to 4"):
        agent.values.q_values(States(np.array([[0, 5, 0, 0]], np.float32)))


def test_a_refit_keeps_the_values_of_states_beyond_its_sample():
    data, agent = modules("CartPole-v1")
    play(data, agent, 2000)
    states = data.sample_states()
    potential = Potential(data.task.features, 3.0, np.array([1, -1, 5, 1.0]))
    bound, before = potential.over(data.task.features), agent.q_values(states)
    network = agent.policy_network
    with torch.no_grad():
        hidden = network[:-2](*agent.values.inputs(states, network)).double().numpy()
    design, change = np.column_stack([hidden, np.ones(len(hidden))]), bound(states.values)
    least = (change - design @ np.linalg.lstsq(design, change)[0]).std()
    agent.set_potential(bound, states)
    assert len(before) > 1500
    assert (agent.q_values(states) - before).std() < 1.4 * least < 0.5 * change.std()
