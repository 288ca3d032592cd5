"""Searching for better settings, and confirming them on fresh seeds."""
