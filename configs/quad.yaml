# Taxi with a quadratic potential. `--print_config` shows the settings left at their defaults.
cycles: 20
env:
  id: Taxi-v4
  masks: false  # as in the paper
data:  # a cycle is 50 episodes
  rollout_episodes: 10
  rollout_steps: 1
  rollouts_per_cycle: 5
agent:
  double: false
  learning_rate: 0.002
  learning_rate_half_life_steps: 15000
  updates_per_step: 4
  warmup_steps: 200
  target_sync_steps: 50
  epsilon_end: 0.002
  epsilon_half_life_steps: 1000
loop:
  thresholds: [-10, -5, 0, 5]
evaluation:
  converged_return: 5
  solved_return: 7.137  # 90% of the optimum, 7.93
potential:
  form: quadratic
