"""Data sets, losses and loops that make the weights."""
