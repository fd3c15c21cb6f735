from .reconstruction import reconstruct
