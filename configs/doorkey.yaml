# MiniGrid DoorKey, 8 by 8. Needs vrail-pl[minigrid].
steps: 20000
env:
  id: vrail/DoorKey-v0
  kwargs: {size: 8}
evaluation:
  converged_return: 0.8
  solved_return: 0.8
