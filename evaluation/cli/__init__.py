"""The `fmab` command.

`main.py` registers the commands, which are in `boards.py`, `stores.py`, `studies.py` and
`entrants.py`. They share the flags of `options.py`, and print and save through `output.py`.

Typer makes a flag of each parameter of a command, and shows the command's docstring as its help.
Heavy modules are imported inside the commands, so that `fmab --help` is quick.
"""
