"""Rewrites of a network. They know no device."""
