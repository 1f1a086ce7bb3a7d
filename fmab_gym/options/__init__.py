"""From a user's options to a checked setting.

`setting.make_setting` is the entry point, which every env and every board calls. It hands each
group of options to the module that checks it, and puts the results together as a `Setting`:

    instances    `scenario`, `means` or `data`, and the options for reading a file
    rewards      `distribution`, and the scale of the noise
    per_agent    `noise` and `weights`, which may hold a number for each agent
    topologies   `graph`
    changes      `changes` and `change_rounds`
    arm_sets     `arm_sets`

The faults, such as `loss` and `liars`, are checked in `fmab_gym.problem.faults`.
"""
