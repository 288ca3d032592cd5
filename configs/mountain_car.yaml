steps: 20000
env:
  id: MountainCar-v0
evaluation:
  solved_return: -110
