"""The compiled back end: an MLP's forward pass, gradient and Adam step as Numba kernels."""
