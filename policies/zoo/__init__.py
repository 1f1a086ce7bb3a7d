"""The built-in policies, one algorithm a file."""
