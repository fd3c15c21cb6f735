"""How work is run: devices, memory, lazy arrays and progress."""
