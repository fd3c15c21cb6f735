"""LapEPI-net, the network of Wu et al., which triples the views along a row."""
