# Not in the paper. Its quadratic notebook uses this discount, so this is that run's control.
extends: dqn.yaml
agent:
  gamma: 0.98
