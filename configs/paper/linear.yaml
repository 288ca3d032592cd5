extends: dqn.yaml
potential:
  form: linear
  solver: gradient
  epochs: 50
  learning_rate: 1e-2
