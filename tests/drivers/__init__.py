"""Checks that need more than PoCL. `.ci/run` installs what they need, and runs them with `-m drivers`."""
