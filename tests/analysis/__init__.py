"""Tests of check, profile, verify and tune."""
