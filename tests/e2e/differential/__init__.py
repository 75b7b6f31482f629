"""Kiln against NumPy, through a real daemon."""
