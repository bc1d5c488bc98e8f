"""Proves a driver with nothing but the package: checks every kind of kernel, and times standard networks."""
