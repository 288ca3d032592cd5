# Taxi with no cost for a step, from the paper's Appendix C.
steps: 30000
env:
  id: vrail/SparseTaxi-v0
  masks: false
evaluation:
  solved_return: 19.6  # 98% of the optimum, 20
