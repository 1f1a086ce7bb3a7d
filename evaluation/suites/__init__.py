"""Suites: benchmarks that are defined as plain data, in TOML files.

The files beside this one are the built-in suites. A published suite changes only to correct it.
`definition` has the records that describe a suite, `reading` and `writing` deal with its file, and
`archive` keeps the runs that ship with it.
"""
