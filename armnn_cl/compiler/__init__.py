"""From GpuAcc's nodes to kernel source and launch sizes. It needs no OpenCL."""
