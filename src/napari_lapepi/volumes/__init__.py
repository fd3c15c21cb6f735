"""From views to planes in depth: focal stacks and deconvolved volumes."""
