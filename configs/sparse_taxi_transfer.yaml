# Sparse Taxi, guided by a potential from ordinary Taxi. Give it with --potential.
extends: sparse_taxi
