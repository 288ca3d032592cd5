extends: dqn.yaml
potential:
  form: quadratic
  solver: gradient
  epochs: 50
  learning_rate: 1e-2
  kept_states: 10000  # with the values that they had when they were drawn
data:
  fit_size: 2000
