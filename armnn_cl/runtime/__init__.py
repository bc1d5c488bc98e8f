"""Runs plans. It knows neither model files nor the compiler."""
