# Figure 1: the observation also says which directions are blocked.
extends: dqn.yaml
env:
  id: vrail/WallTaxi-v0
