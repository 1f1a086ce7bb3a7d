"""What the harness, the store and the check may ask of a policy beyond its public members.

No other package reads a policy's private members. It calls these functions instead.
"""
