# Appendix C: a self-attention estimator, fitted like the quadratic one that replaced it.
extends: quad.yaml
potential:
  form: vrail_pl.study.paper.attention:SelfAttention
  # A tenth of the states: with all of them, the fits would be most of the run's time.
  kept_states: 1000
data:
  fit_size: 200
