"""tilejit beside PyTorch, cuBLAS, Triton and CUTLASS, in one process on one GPU."""
