"""Named features of observations, and reading them. Nothing here imports torch."""
