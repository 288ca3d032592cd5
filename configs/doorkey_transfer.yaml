# DoorKey, 16 by 16, guided by a potential from the 8 by 8 grid. Give it with --potential.
extends: doorkey_large
