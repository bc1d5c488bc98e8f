"""What each backend accepts, and the profiles of the devices that kernels are made for."""
