# Appendix C: the bonus α tanh(wᵀx) in place of shaping. The paper gives no α.
extends: linear.yaml
agent:
  class_path: vrail_pl.study.paper.bonuses:TanhBonusAgent
  init_args:
    bonus: global
    alpha: 1  # the cost of one step
    schedule: constant
loop:
  fit_value: unshaped  # There is no potential in this agent's values to take out.
