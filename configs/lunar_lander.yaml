# Needs vrail-pl[box2d].
steps: 400000
env:
  id: LunarLander-v3
data:
  capacity: 400000
  rollout_steps: 2000
agent:
  hidden: [96, 96]
  dueling: true
  gamma: 0.995
  reward_scale: 5
  learning_rate_half_life_steps: 100000
  target_sync_steps: 500
  epsilon_half_life_steps: 15000
evaluation:
  solved_return: 200
