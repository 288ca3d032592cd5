"""The estimator that learns a potential, and its forms."""
