"""Environments of other packages, and variants of Taxi, with named features."""
