"""What only PoCL needs."""
