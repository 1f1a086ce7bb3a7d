"""What the frugal policies share: their protocol, and the server's estimates from the reports.

The policies themselves are in policies/zoo/frugal_*.py. Start with frugal_ucb.py.
"""
