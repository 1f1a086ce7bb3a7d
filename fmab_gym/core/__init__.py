"""The compiled core: random streams, dynamics and the simulation that every view shares."""
