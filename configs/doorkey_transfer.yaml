# DoorKey, 16 by 16, guided by a potential from the 8 by 8 grid. Give it with --potential.
extends: doorkey_large
env:
  max_episode_steps: 300  # a guided agent gains more from new layouts than from long searches
agent:
  guidance: 0.2
  guidance_half_life_steps: 6000
