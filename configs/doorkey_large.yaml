# DoorKey, 16 by 16.
extends: doorkey
steps: 40000
env:
  kwargs: {size: 16}
