# Appendix C: +20 for a delivery, −10 for an illegal action, and nothing else.
extends: linear.yaml
env:
  id: vrail/SparseTaxi-v0
evaluation:
  solved_return: 19.6  # 98% of the optimal return
