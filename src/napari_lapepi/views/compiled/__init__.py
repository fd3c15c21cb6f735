"""LapFlow's inference on a CPU, as loops that Numba compiles.

PyTorch passes through memory once for each small step, and that costs as much as the convolutions do. Each module
here takes the steps of its namesake one level up in a few passes. Those plain modules define the result, to which the
tests hold these, and serve for training and on GPUs.
"""
