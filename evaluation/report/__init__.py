"""A board's tables and figures, and the HTML report.

Tables are built as plain data, and then written in some format:

- `tables` defines `Table` and `Cell`. `scenario_tables` builds the tables of one scenario, and
  `standings` those that compare policies. `cross_table` builds a paper's table of policies by
  scenarios, `captions` writes its caption, and `paper` chooses which of those a board gets.
- `terminal`, `latex` and `page` write tables as text, LaTeX and HTML.

Figures are made of panels:

- `panels` draws one scenario on one axes, and `figures` lays the panels out. `survival` and
  `timeline` each draw a figure of another kind.
- `style`, `looks`, `lettering` and `ticks` decide how figures look.

`selection` picks the part of a board that a table or a figure shows. `page` writes the whole report
through `folder`, which never replaces a user's own files.
"""
