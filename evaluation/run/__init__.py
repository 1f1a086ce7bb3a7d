"""Planning, checking and playing runs, on threads, in processes or on a cluster.

- Planning: `plan` lists the policies on the scenarios, with the help of `variants` and
  `scenario_record`. `entries` makes an empty result for each, and `jobs` divides up the work.
- Playing: `scheduling` hands the work to threads, to `processes` or to a `cluster`, for which
  `shipping` packs it. Each worker plays its runs in `loop`, whose compiled part is `kernel_loop`.
  `compiling` compiles several policies at once, and `progress` draws the bar.
- Checking: `check` and `repeats` are the two checks of a policy from outside the zoo, and
  `verdicts` applies their results.
- Recognising: `fingerprint` and `imported_code` digest a user's objects and code, and `provenance`
  records what made a result.
"""
