"""How Numba code is compiled, and the vector and processor primitives that kernels use."""
