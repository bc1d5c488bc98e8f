"""What the compiler does only for a CPU runtime."""
