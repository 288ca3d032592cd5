"""Time Stable-Baselines3 DQN: one env step plus one gradient update.

Usage: python sb3_dqn.py taxi|cartpole STEPS
The last line printed is steady-state CPU microseconds per step.
"""

import argparse
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN

WARMUP_STEPS = 300


def make_env(name):
    if name == "cartpole":
        return gym.make("CartPole-v1")
    env = gym.make("Taxi-v4")
    features = np.zeros((500, 19), np.float32)
    for state in range(500):
        features[state, np.add(list(env.unwrapped.decode(state)), (0, 5, 10, 15))] = 1
    space = gym.spaces.Box(0, 1, (19,), np.float32)
    return gym.wrappers.TransformObservation(env, features.__getitem__, space)


def microseconds_per_step(env, steps, policy="MlpPolicy", batch_size=64, **policy_kwargs):
    torch.set_num_threads(1)
    model = DQN(
        policy,
        env,
        policy_kwargs={"net_arch": [64, 64], **policy_kwargs},
        learning_rate=1e-3,
        batch_size=batch_size,
        buffer_size=50_000,
        learning_starts=64,
        train_freq=1,
        gradient_steps=1,
        gamma=0.99,
        target_update_interval=500,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        device="cpu",
        seed=0,
    )
    model.learn(min(WARMUP_STEPS, 64 + steps // 4))
    updates_before = model._n_updates
    start = time.process_time()
    model.learn(steps, reset_num_timesteps=False)
    elapsed = time.process_time() - start
    assert model._n_updates - updates_before == steps
    return elapsed / steps * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", choices=["taxi", "cartpole"])
    parser.add_argument("steps", type=int)
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("steps must be positive")
    print(f"{microseconds_per_step(make_env(args.env), args.steps):.2f}")


if __name__ == "__main__":
    main()
