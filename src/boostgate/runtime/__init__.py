"""What kernels need: compilation and its cache, intrinsics, threads and arithmetic."""
