# VRAIL on Crafter. For DQN, add --potential.form none.
steps: 100000
env:
  id: vrail/Crafter-v0
features:
  potential: [inventory, achievements]
data:
  capacity: 200000
  rollout_steps: 1000
  rollouts_per_cycle: 5
  fit_states: distinct
  fit_size: 4096
agent:
  hidden: [128, 64]
  layer_norm: false
  cut_returns: false
  advantage_learning: 0
  adaptive: false
  weight_decay: 0
  average_steps: null
  curiosity: 0
  gamma: 0.97
  double: true
  n_step: 3
  loss: mse
  reward_scale: 1
  learning_rate: 1.0e-4
  learning_rate_half_life_steps: null
  batch_size: 32
  updates_per_step: 0.5
  warmup_steps: 2000
  target_sync_steps: 500
  epsilon_start: 1
  epsilon_end: 0.05
  epsilon_half_life_steps: 5000
  novelty: 0
potential:
  form: linear
loop:
  step: 0.3
evaluation:
  every_cycles: 4
  episodes: 10
  final_episodes: 20
