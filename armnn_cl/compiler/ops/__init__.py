"""The lowerings, which turn a step into candidate kernels."""
