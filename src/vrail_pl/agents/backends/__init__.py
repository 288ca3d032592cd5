"""The network's arithmetic: compiled kernels for an MLP, and autograd for anything."""
