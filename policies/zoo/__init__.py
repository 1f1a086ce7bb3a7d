"""The built-in policies, one algorithm to a file, each written as a user could write it.

A file defines one agent and, if it has one, its server. Its docstring gives the source, the
formulas, what is sent, and where it departs from the source. The formulas share this notation:

    N, M, T           the numbers of agents, arms and rounds
    i or j, m, t      an agent, an arm, and the round, counted from 1
    n[i,m], x[i,m]    agent i's count and sample mean of arm m
    n_m, x_m          the largest n[i,m], and the average x[i,m], over the agents
    E                 the rounds between the server's broadcasts of n_m and x_m
    sigma             the noise scale

A confidence width that is written without sigma is for unit noise. In the code it is multiplied by
`width`, which is sigma times the parameter `confidence_scale`. `obs["time"]` is the number of
rounds played, so t is `obs["time"] + 1`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
