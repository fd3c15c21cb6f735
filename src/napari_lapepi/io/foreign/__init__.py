"""The settings files of other light-field programs."""
