"""Environments, their named features and their exact solutions. Nothing here imports torch."""
