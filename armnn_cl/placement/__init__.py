"""Where layers run: what each backend accepts, the profiles of devices, the scheduler and its report."""
