"""Time a hand-written DQN in one jitted lax.scan: env step plus one gradient update.

Usage: python jax_scan_dqn.py taxi|cartpole STEPS [--seeds N]
The last line printed is steady-state CPU microseconds per step (per seed).
STEPS is rounded up to a whole number of 500-step target-network periods.
"""

import argparse
import resource
import time

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

HIDDEN, BATCH, CAPACITY, TARGET_PERIOD = 64, 64, 50_000, 500
LR, BETA1, BETA2, GAMMA, EPSILON = 1e-3, 0.9, 0.999, 0.99, 0.1


class Taxi:
    """Gymnasium's Taxi-v4 as lookup tables. The state is a length-1 float vector."""

    state_size, features, actions, time_limit = 1, 19, 6, 200

    def __init__(self):
        taxi = gym.make("Taxi-v4").unwrapped
        table = [[taxi.P[s][a][0][1:] for a in range(6)] for s in range(500)]
        one_hot = np.zeros((500, 19), np.float32)
        for s in range(500):
            one_hot[s, np.add(list(taxi.decode(s)), (0, 5, 10, 15))] = 1
        self.table = jnp.asarray(np.array(table, np.float32))
        self.one_hot = jnp.asarray(one_hot)
        self.starts = jnp.asarray(np.flatnonzero(taxi.initial_state_distrib), jnp.float32)

    def reset(self, key, count):
        return jax.random.choice(key, self.starts, (count, 1))

    def observe(self, state):
        return self.one_hot.at[state[..., 0].astype(jnp.uint32)].get(mode="promise_in_bounds")

    def step(self, state, action):
        row = self.table[state[0].astype(jnp.uint32), action]
        return row[:1], row[1], row[2]


class CartPole:
    """Gymnasium's CartPole-v1 dynamics in float32."""

    state_size, features, actions, time_limit = 4, 4, 2, 500

    def reset(self, key, count):
        return jax.random.uniform(key, (count, 4), minval=-0.05, maxval=0.05)

    def observe(self, state):
        return state

    def step(self, state, action):
        _, speed, angle, spin = state
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        push = (jnp.where(action == 1, 10.0, -10.0) + 0.05 * spin**2 * sin) / 1.1
        angular = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        linear = push - 0.05 * angular * cos / 1.1
        state = state + 0.02 * jnp.stack([speed, linear, spin, angular])
        fallen = (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > np.radians(12))
        return state, jnp.float32(1), fallen.astype(jnp.float32)


def q_values(params, x):
    w1, b1, w2, b2, w3, b3 = params
    return jax.nn.relu(jax.nn.relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3


def init(env, seed):
    rng, params = np.random.default_rng(seed), []
    for rows, cols in [(env.features, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, env.actions)]:
        for shape in [(rows, cols), (cols,)]:
            params.append((rng.uniform(-1, 1, shape) / rows**0.5).astype(np.float32))
    zeros = [np.zeros_like(p) for p in params]
    key, reset_key = jax.random.split(jax.random.PRNGKey(seed))
    replay = np.zeros((CAPACITY, 2 * env.state_size + 3), np.float32)
    return key, (params, zeros, zeros, replay, env.reset(reset_key, 1)[0], np.int32(0))


def run_period(env, key, carry, first_step):
    """TARGET_PERIOD steps against a frozen target, all random numbers drawn up front."""
    target, n = carry[0], env.state_size
    key, k1, k2, k3, k4 = jax.random.split(key, 5)
    t = first_step + jnp.arange(TARGET_PERIOD)
    filled = jnp.minimum(t + 1, CAPACITY).astype(jnp.uint32)
    inputs = (
        (t % CAPACITY).astype(jnp.uint32),
        jax.random.uniform(k1, t.shape) < EPSILON,
        jax.random.randint(k2, t.shape, 0, env.actions),
        env.reset(k3, TARGET_PERIOD),
        jax.random.bits(k4, (TARGET_PERIOD, BATCH)) % filled[:, None],
        LR / (1 - BETA1 ** (t + 1.0)),
        lax.rsqrt(1 - BETA2 ** (t + 1.0)),
    )

    def step(carry, inputs):
        params, m, v, replay, state, age = carry
        slot, explore, random_action, fresh, rows, step_size, v_scale = inputs
        greedy = q_values(params, env.observe(state)).argmax()
        action = jnp.where(explore, random_action, greedy)
        successor, reward, terminal = env.step(state, action)
        record = jnp.concatenate([state, successor, jnp.stack([action, reward, terminal])])
        replay = lax.dynamic_update_index_in_dim(replay, record, slot, 0)
        done = (terminal > 0) | (age + 1 >= env.time_limit)

        batch = replay.at[rows].get(mode="promise_in_bounds")
        best_next = q_values(target, env.observe(batch[:, n : 2 * n])).max(1)
        y = batch[:, -2] + GAMMA * (1 - batch[:, -1]) * best_next
        taken = batch[:, -3, None] == jnp.arange(env.actions)

        def loss(params):
            error = q_values(params, env.observe(batch[:, :n])) - y[:, None]
            return jnp.sum(jnp.where(taken, error, 0) ** 2) / BATCH

        grads = jax.grad(loss)(params)
        m = [BETA1 * a + (1 - BETA1) * g for a, g in zip(m, grads, strict=True)]
        v = [BETA2 * b + (1 - BETA2) * g * g for b, g in zip(v, grads, strict=True)]
        params = [
            p - step_size * a / (jnp.sqrt(b) * v_scale + 1e-8)
            for p, a, b in zip(params, m, v, strict=True)
        ]
        state, age = jnp.where(done, fresh, successor), jnp.where(done, 0, age + 1)
        return (params, m, v, replay, state, age), (reward, done)

    carry, (rewards, dones) = lax.scan(step, carry, inputs)
    return key, carry, rewards.sum(), dones.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", choices=["taxi", "cartpole"])
    parser.add_argument("steps", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    if args.steps < 1 or args.seeds < 1:
        parser.error("steps and seeds must be positive")

    env = Taxi() if args.env == "taxi" else CartPole()

    def period(key, carry, first_step):
        return run_period(env, key, carry, first_step)

    key, carry = init(env, 0)
    if args.seeds > 1:
        runs = [init(env, seed) for seed in range(args.seeds)]
        key, carry = jax.tree.map(lambda *leaves: np.stack(leaves), *runs)
        period = jax.vmap(period, in_axes=(0, 0, None))
    carry = jax.tree.map(jnp.array, carry)
    compile_start = time.process_time()
    lowered = jax.jit(period, donate_argnums=1).lower(key, carry, 0)
    period = lowered.compile({"xla_cpu_prefer_vector_width": 512})
    startup_s = time.process_time()
    key, carry, _, _ = jax.block_until_ready(period(key, carry, 0))

    periods, log = -(-args.steps // TARGET_PERIOD), []
    start = time.process_time()
    for i in range(1, periods + 1):
        key, carry, reward, episodes = period(key, carry, i * TARGET_PERIOD)
        log.append((reward, episodes))
    jax.block_until_ready(carry)
    elapsed = time.process_time() - start

    reward, episodes = np.array(log[-20:]).reshape(min(periods, 20), 2, -1).sum((0, 2))
    print(f"recent_return={reward / max(episodes, 1):.1f}")
    print(f"startup_s={startup_s:.2f}")
    print(f"compile_s={startup_s - compile_start:.2f}")
    print(f"peak_rss_mb={resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}")
    print(f"{elapsed / (periods * TARGET_PERIOD * args.seeds) * 1e6:.2f}")


if __name__ == "__main__":
    main()
