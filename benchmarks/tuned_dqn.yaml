# Agent settings of the DQN baseline. Each task's are laid over these.
plain:
  layer_norm: false
  cut_returns: false
  advantage_learning: 0
  adaptive: false
  weight_decay: 0
  average_steps: null
  curiosity: 0
  dueling: false
  double: true
  n_step: null
  learning_rate: 0.001
  updates_per_step: 1
  warmup_steps: 1000
  target_sync_steps: 200
  novelty: null
  epsilon_end: 0.01
  epsilon_half_life_steps: 8000

# From cross-entropy searches of 220 runs each.
sparse_taxi:
  hidden: [128]
  dueling: true
  double: false
  gamma: 0.94
  reward_scale: 1.8
  learning_rate: 0.003
  learning_rate_half_life_steps: 15000
  batch_size: 128
  updates_per_step: 4
  warmup_steps: 100
  target_sync_steps: 8
  epsilon_end: 0.015
  epsilon_half_life_steps: 280
  novelty: 15
  optimism: 4
doorkey_8: &doorkey
  dueling: true
  double: false
  gamma: 0.94
  n_step: 1
  reward_scale: 0.02
  learning_rate: 0.0005
  learning_rate_half_life_steps: null
  updates_per_step: 4
  warmup_steps: 500
  target_sync_steps: 5
  epsilon_end: 0.25
  epsilon_half_life_steps: 2500
doorkey_16:
  <<: *doorkey
  gamma: 0.98
  reward_scale: 0.006
  target_sync_steps: 8
  epsilon_end: 0.15
  epsilon_half_life_steps: 10000

# Tuned by trial and error.
taxi:
  double: false
  learning_rate: 0.002
  learning_rate_half_life_steps: 15000
  updates_per_step: 4
  warmup_steps: 200
  target_sync_steps: 50
  epsilon_end: 0.002
  epsilon_half_life_steps: 1000
lunar_lander:
  hidden: [96, 96]
  dueling: true
  gamma: 0.995
  reward_scale: 5
  learning_rate_half_life_steps: 100000
  target_sync_steps: 500
  epsilon_half_life_steps: 15000

# From tuned_dqn.py.
shop:
  gamma: 0.99
  dueling: false
  double: true
  n_step: 3
  learning_rate: 0.0007
  updates_per_step: 1
  target_sync_steps: 100
  epsilon_half_life_steps: 1000
  epsilon_end: 0.05
  persistence: 0.8
  optimism: 0
  novelty: null
  warmup_steps: 200
knapsack:
  gamma: 0.97
  dueling: false
  double: false
  n_step: 1
  learning_rate: 0.002
  updates_per_step: 4
  target_sync_steps: 20
  epsilon_half_life_steps: 300
  epsilon_end: 0.2
  persistence: 0
  optimism: 4
  novelty: 0
  warmup_steps: 200
battery:
  gamma: 0.997
  dueling: true
  double: false
  n_step: 1
  learning_rate: 0.002
  updates_per_step: 4
  target_sync_steps: 5
  epsilon_half_life_steps: 300
  epsilon_end: 0.05
  persistence: 0
  optimism: 0
  novelty: 0
  warmup_steps: 200
mountain_car:
  gamma: 0.99
  dueling: true
  double: false
  n_step: 3
  learning_rate: 0.002
  updates_per_step: 4
  target_sync_steps: 100
  epsilon_half_life_steps: 1000
  epsilon_end: 0.2
  persistence: 0.8
  optimism: 4
  novelty: 0
  warmup_steps: 500
cart_pole:
  gamma: 0.997
  dueling: false
  double: true
  n_step: 1
  learning_rate: 0.0007
  updates_per_step: 4
  target_sync_steps: 20
  epsilon_half_life_steps: 1000
  epsilon_end: 0.01
  persistence: 0
  optimism: 0
  novelty: 0
  warmup_steps: 200
acrobot:
  gamma: 0.99
  dueling: true
  double: false
  n_step: 3
  learning_rate: 0.002
  updates_per_step: 4
  target_sync_steps: 100
  epsilon_half_life_steps: 1000
  epsilon_end: 0.2
  persistence: 0.8
  optimism: 4
  novelty: 0
  warmup_steps: 500
workshop:
  gamma: 0.997
  dueling: true
  double: true
  n_step: 3
  learning_rate: 0.002
  updates_per_step: 4
  target_sync_steps: 20
  epsilon_half_life_steps: 1000
  epsilon_end: 0.05
  persistence: 0
  optimism: 4
  novelty: 0
  warmup_steps: 200
deep_sea:
  gamma: 0.997
  dueling: true
  double: true
  n_step: 3
  learning_rate: 0.002
  updates_per_step: 4
  target_sync_steps: 20
  epsilon_half_life_steps: 1000
  epsilon_end: 0.05
  persistence: 0
  optimism: 4
  novelty: 0
  warmup_steps: 200
