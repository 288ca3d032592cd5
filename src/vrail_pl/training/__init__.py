"""The bi-level loop, greedy evaluation and metrics."""
