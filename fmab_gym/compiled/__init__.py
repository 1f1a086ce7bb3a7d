"""The means of compiling: kernels, their cache, objects that they share, and random streams."""
