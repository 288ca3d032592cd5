# Appendix C: the bonus α Σ tanh(wᵢxᵢ).
extends: tanh_global.yaml
agent:
  init_args:
    bonus: elementwise
