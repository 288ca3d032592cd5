# MiniGrid DoorKey, 8 by 8. Needs vrail-pl[minigrid].
steps: 50000
env:
  id: vrail/DoorKey-v0
  kwargs: {size: 8}
data:
  rollouts_per_cycle: 2
agent:
  gamma: 0.96
  n_step: 1
  reward_scale: 0.02
  learning_rate_half_life_steps: null
  target_sync_steps: 100
  epsilon_end: 0.1
  epsilon_half_life_steps: 10000
evaluation:
  steps: 1500
  final_steps: 5000
  solved_return: 0.8
potential:
  form: quadratic
