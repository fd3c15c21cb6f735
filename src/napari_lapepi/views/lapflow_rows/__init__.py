"""LapFlow's row network, which works along one row of views at a time and aligns anew for each new view.

It makes even grids and rows by default, and runs weights files of versions 1 and 2. It is for inference only.
"""
