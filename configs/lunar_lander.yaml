# Needs vrail-pl[box2d].
steps: 120000
env:
  id: LunarLander-v3
evaluation:
  solved_return: 200
