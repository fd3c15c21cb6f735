"""One module for each file format. Readers give a `Stack`, and `pictures.open_picture` chooses among them.

`axes`, `placed` and `orientation` hold what the readers share. Writers take an export's `Contents`.
"""
