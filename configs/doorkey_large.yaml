# DoorKey, 16 by 16: give it a potential from the 8 by 8 grid with --potential.
extends: doorkey
steps: 150000
env:
  kwargs: {size: 16}
data:
  rollout_steps: 1500
agent:
  gamma: 0.98
  learning_rate: 0.0005
  target_sync_steps: 200
evaluation:
  steps: 4000
