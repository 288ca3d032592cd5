# Taxi with a quadratic potential. `--print_config` shows the settings left at their defaults.
cycles: 12
env:
  id: Taxi-v4
  masks: false  # as in the paper
data:  # a cycle is 50 episodes
  rollout_episodes: 10
  rollout_steps: 1
  rollouts_per_cycle: 5
agent:
  epsilon_end: 0.002  # the thresholds are of training returns, which random actions lower
loop:
  thresholds: [-10, -5, 0, 5]
evaluation:
  converged_return: 5
  solved_return: 7.137  # 90% of the optimum, 7.93
potential:
  form: quadratic
