"""What the harness, the store and the check may ask of a policy beyond its public members.

No other package reads a policy's private members. It calls these functions instead. Those of
`inspecting.py` concern a policy as it was defined, and those of `playing.py` concern a copy of it
that plays a run.
"""
