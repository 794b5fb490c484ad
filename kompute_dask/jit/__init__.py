"""All code that touches numba or LLVM: the kernel decorators, their disk cache and SIMD types."""
