"""From a recording to its cells and their activity."""
