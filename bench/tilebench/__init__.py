"""tilejit beside cuBLAS, cuDNN, PyTorch, Triton and CUTLASS; docs/benchmark.md has the method."""
