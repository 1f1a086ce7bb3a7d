"""Team kernels that give some zoo policies' pulls and counts faster, on a perfect network.

A zoo policy is defined in policies/zoo/NAME.py, by one agent that sends messages. Where no message
is lost, late or changed, one kernel can work out every agent's pull without carrying any. The file
NAME.py here does so. Its `choose` kernel fills in a round's actions and charges the messages that
the definition would have sent, and its `Team` class builds the kernel's state.

Read the definition first, since the formulas are there. tests/zoo/test_definitions.py holds each
accelerator to its definition's pulls and counts. common.py, links.py and flooding.py are shared.
"""
