# Appendix C: α fades out over the first half of the run.
extends: tanh_global.yaml
agent:
  init_args:
    schedule: exponential
    fading_episodes: 1000
