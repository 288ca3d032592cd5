# Sparse Taxi, guided by a potential from ordinary Taxi. Give it with --potential.
extends: sparse_taxi
agent:
  guidance: 0.45
  guidance_half_life_steps: 3300
