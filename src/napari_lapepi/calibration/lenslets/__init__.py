"""From a raw frame to views: finding the lenslet grid, rectifying, and dark and white correction."""
