"""How kernels are compiled: the only code that uses llvmlite and numba's internals."""
