"""What a potential says about each feature, and how far to trust it."""
