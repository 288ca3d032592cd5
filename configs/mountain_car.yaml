# Random dithering never reaches the flag, but long pushes do.
steps: 120000
env:
  id: MountainCar-v0
agent:
  persistence: 0.95
  warmup_steps: 5000
  target_sync_steps: 100
  epsilon_half_life_steps: 10000
evaluation:
  solved_return: -110
