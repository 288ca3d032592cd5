# A W&B sweep: `wandb sweep sweeps/cartpole.yaml`, then the `wandb agent` command that it prints.
# Each parameter is a dotted setting. For your own task, change --env or give --config.
project: vrail-pl
method: bayes
metric: {name: final/greedy_return, goal: maximize}
run_cap: 30
command: ["${env}", "${interpreter}", -m, vrail_pl, fit, --env, CartPole-v1, "${args}"]
parameters:
  steps: {value: 5000}
  plots: {value: 0}
  agent.gamma: {values: [0.95, 0.98, 0.99, 0.995]}
  agent.learning_rate: {distribution: log_uniform_values, min: 0.0001, max: 0.003}
  agent.hidden: {values: [[32, 32], [64, 64], [128, 128]]}
  agent.max_grad_norm: {values: [null, 10]}
