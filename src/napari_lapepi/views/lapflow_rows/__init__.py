"""LapFlow's row network, which works along one row of views at a time and aligns anew for each new view.

It runs the weights files of versions 1 and 2 that users stored, and is for inference only.
"""
