# Appendix B. Every setting is stated, so that our own defaults cannot leak in.
# Where the paper is silent, the values are those of its authors' public notebooks.
cycles: 20
env:
  id: Taxi-v4  # the same dynamics as the paper's Taxi-v3
  masks: false
data:
  capacity: 50000
  rollout_episodes: 10
  rollout_steps: 1
  split_episode_steps: null
  rollouts_per_cycle: 10  # 100 episodes, the paper's "epochs", in a cycle
  fit_states: replayed
  fit_size: 10000
  time_limits: terminate
agent:
  hidden: [64, 64]
  dueling: false
  layer_norm: false
  gamma: 0.99
  double: false
  n_step: 1
  cut_returns: false
  advantage_learning: 0
  loss: mse
  adaptive: false
  reward_scale: 1
  learning_rate: 1e-3
  learning_rate_half_life_steps: null
  weight_decay: 0
  max_grad_norm: null
  batch_size: 64
  updates_per_step: 1
  warmup_steps: 64
  target_sync_steps: null
  target_sync_episodes: 10
  target_tau: 1
  average_steps: null
  curiosity: 0
  epsilon_start: 1
  epsilon_end: 0.01
  epsilon_decay_per_episode: 0.995
  epsilon_half_life_steps: null
  optimism: 0
  persistence: 0
  novelty: 0
  guidance: 0
  guidance_half_life_steps: 4000
  absorb: false
  terminal_potential: kept
potential:
  form: none
loop:
  step: 1
  fit_value: shaped
  window: 50
  thresholds: [-10, -5, 0, 5]
evaluation:
  every_cycles: null  # so the potential that is saved is the last one, as in the paper
  converged_return: 5
  solved_return: 7.137  # 90% of the optimal return
  stop_when_solved: false
