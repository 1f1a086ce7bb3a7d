"""Runs and their measures, and the statistics and ranks that follow from them.

The modules build on each other in this order:

- `run` and `measures` define what is kept of one finished run.
- `entry` holds all the runs of one policy on one scenario, which is called an entry. `tuned` and
  `tracks` describe an entry's part in a suite, and `published` has the entries that ship with the
  package.
- `statistics` has the intervals and the paired tests. `ranking` applies them to the entries of one
  scenario, and `scores` to those of a track.
- `frames` has `Results`, the base class of `Board`, which turns a list of entries into DataFrames.
"""
