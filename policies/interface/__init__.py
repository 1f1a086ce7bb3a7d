"""The classes that a policy is written as: an agent and a server, or one object for the team.

`agent.py` has `Agent` and `Server`, which most users subclass. `policy.py` has `Policy`, which
chooses for all agents at once and is what every loop plays, and `compiled.py` has its compiled
form. The other modules implement the methods that these classes offer.
"""
