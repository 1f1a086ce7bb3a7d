"""Carrying the messages between agents and the server, and counting them.

A message passes through three modules. `sending` checks it, rounds it and charges for it, `queues`
holds it until it is due, and `delivery` applies the faults and hands it to its receivers. They all
work on the `Network` of `state`, whose memory `layout` describes. Start with those two.

`broadcast` and `gossip` carry the environment's own reports of counts and means over the same
network. `ledger` and `uploads` keep the counts, and `tape` records a run for the policy check.

Most functions here are numba kernels. They pass constants by position, under a name, because numba
compiles a function again for each constant that it is given by keyword.
"""
