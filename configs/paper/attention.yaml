# Appendix C: a self-attention estimator.
extends: linear.yaml
data:
  fit_size: 1000  # Ten times as many states would make the fits most of the run's time.
potential:
  form: vrail_pl.study.paper.attention:SelfAttention
