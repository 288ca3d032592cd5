# Taxi with no cost for a step, from the paper's Appendix C.
extends: quad
cycles: 10
env:
  id: vrail/SparseTaxi-v0
agent:
  reward_scale: 0.5  # the only common reward is the penalty, which is too coarse a unit
loop:
  thresholds: [0, 10, 15]
evaluation:
  converged_return: 15
  solved_return: 19.6  # 98% of the optimum, 20
