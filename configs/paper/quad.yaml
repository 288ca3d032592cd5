extends: dqn.yaml
potential:
  form: quadratic
  solver: gradient
  epochs: 50
  learning_rate: 1e-2
