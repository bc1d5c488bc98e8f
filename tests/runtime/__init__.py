"""Tests of running plans, and of the OpenCL runtime."""
