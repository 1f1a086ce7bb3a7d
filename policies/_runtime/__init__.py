"""Running agents and their server, round by round, in plain Python or compiled.

From the outside in: `policy.py` presents a team of agents as one `Policy`, and `zoo_policy.py` adds
the zoo's shortcuts to that. `federation.py` makes one run's agents and server. `round.py` calls
them in each round, with the observations that `inputs.py` prepares. `recorder.py` puts those calls
on tape for the policy check.
"""
