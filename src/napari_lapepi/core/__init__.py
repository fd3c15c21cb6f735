"""The data that all parts share: the light field, the results, the optics and the errors."""
