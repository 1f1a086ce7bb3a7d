"""Keeping runs on disk, and knowing when a stored run may be reused.

A store is one SQLite file. It keeps runs under two *keys*, which say what was played: one for the
scenario's setting and one for the policy. It keeps *entries* apart from the runs. An entry records
that the user asked for a pair of keys, and under which *labels*. Start with `entries`.

- The file: `schema` has its tables, `database` reads and writes them, and `encoding` turns a run
  into a row. `migration` reads what earlier releases wrote, and `errors` explains failures.
- Reuse: `identity` computes the keys, and `cache` decides which stored runs a request may reuse.
- Reading back: `loading` makes a board, for which `versions` tells a policy's versions apart.
  `merging` joins stores, and `verifying` replays their runs.
- `rivals` puts a suite's own entries, whose runs may ship with the package, beside the user's.
"""
