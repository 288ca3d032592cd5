"""Explanations of a run, of any other agent, and of logged data."""
