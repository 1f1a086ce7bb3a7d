"""Playing runs: the loops, and spreading them over threads, processes or a cluster."""
