"""The shaping formula and frozen potentials. Nothing here imports torch."""
