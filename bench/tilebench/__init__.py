"""Kiln's operators beside PyTorch, on TileBench's cases. docs/benchmark.md has the method."""
