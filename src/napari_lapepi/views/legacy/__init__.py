"""The first LapFlow, kept so that weights files of versions 1 and 2 still run."""
