"""Building a run from a config, and writing and opening its folder."""
