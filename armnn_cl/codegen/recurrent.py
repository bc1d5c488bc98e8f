"""Lowers the recurrent layers."""
