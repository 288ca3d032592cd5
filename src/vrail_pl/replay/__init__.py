"""The replay buffer, and the data module that fills it from an environment."""
