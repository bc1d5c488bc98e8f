"""Fronts with other libraries' interfaces."""
