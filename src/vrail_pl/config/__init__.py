"""Settings, reading configs, and naming users' code. Nothing here imports torch."""
