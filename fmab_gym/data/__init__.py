"""Readers for users' own means, observations and graphs.

There are three entry points, one for each option that takes a file. All of them start alike:
`opening` unpacks the file within the size limit, and decodes its text. Then `grid` splits delimited
text or a sheet into cells, while `json_files` and `binary` read the other formats. A DataFrame
skips these steps.

`means.read_means` makes a `Source` from an agents x arms matrix. A plain array is only checked.
A table goes through `matrices`, which runs these steps:

    headers, frames   Find the titles, the header and the row labels around the numbers.
    number_reader     Parse the cells, with one decimal mark for the whole table.
    pruning           Leave out remarks and totals (`summaries`), and ask about lines that look
                      like counts or ids (`outliers`).
    gaps              Take an empty cell as an arm that its agent does not hold, if asked to.

`observations.read_observations` makes a `Source` from a long table, which has a row for each
observation or group of observations:

    columns           Find the header, and pick the wanted columns, a chunk of rows at a time.
    collecting        Gather the chunks as `rows`. `labels` encodes agents and arms, and `outcomes`
                      reads numbers or yes/no outcomes.
    selecting         Choose the agents and arms that take part. `summaries` finds the totals,
                      and `gap_advice` explains what to do if some agent lacks some arm.
    aggregates        Compute each cell's mean, and how rewards are drawn around it.

`edges.read_edges` gives a graph's links as pairs of agents:

    edge_tables       Find the two columns of ends in a table, unless `adjacency` finds a matrix.
    links             Match the nodes to the agents, by label or by index.
    edge_layouts      If they do not match, try other layouts and advise one that works.

The steps share `cells` (what a cell of text holds), `casting` (typed values as cells), `words`
(what a heading means) and `lines` (a matrix along one axis). `notes` holds what the user chose to
ignore or keep in a table, and what they will be told about it.

The readers never guess silently. What they leave out gets a note, which is shown as a warning.
Where a file could be read in two ways, they ask a *question*: an `FMABError` that names the options
that answer it. In these modules a *line* is a row or a column of a matrix, and an argument called
`where` is how messages refer to the table, which is by its path or as "the DataFrame".
"""
