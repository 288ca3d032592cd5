cycles: 20
env:
  id: Taxi-v4
  masks: false
data:
  rollout_episodes: 10
  rollout_steps: 1
  rollouts_per_cycle: 10
agent:
  updates_per_step: 2
  double: false
  n_step: 1
  warmup_steps: 200
  target_sync_steps: 50
  epsilon_half_life_steps: 1000
  epsilon_end: 0.002
  novelty: 30
loop:
  thresholds: [-10, -5, 0, 5]
evaluation:
  converged_return: 5
  solved_return: 7.137
potential:
  form: quadratic
