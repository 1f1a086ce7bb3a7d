"""FMAB-v0, the Gymnasium env in which one action chooses an arm for every agent.

The env is a thin layer: `make_setting` checks the options, and a `Simulation` plays the rounds.
This module adds the spaces, the life cycle of an episode and Gymnasium's seeding.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.seeding import check_seed, unlisted_seed
from fmab_gym.arrays import Array, Floats, Info, Observation, read_only
from fmab_gym.envs import spaces
from fmab_gym.envs.learners import calling_learner
from fmab_gym.envs.rendering import RENDER_MODES, render_run
from fmab_gym.envs.training_record import Recorder, start_recording
from fmab_gym.network.ledger import ALL_COUNTS, counts_in
from fmab_gym.options.setting import make_setting
from fmab_gym.simulation.actions import ArmSubstitution
from fmab_gym.simulation.simulation import Simulation


class EpisodeError(FMABError, gym.error.ResetNeeded):
    """The env was used outside an episode: before the first reset, or after the last round."""


def refuse_reset_options(options: dict[str, Any] | None) -> None:
    """Raise if `reset` was given any options, since an env's options are fixed when it is made."""
    if options:
        raise FMABError(f"reset takes no options: give {', '.join(options)} when making the env")


class FMABEnv(gym.Env[Observation, Any]):
    """N agents face the same M arms with different local means, and seek the best on average.

    Make it with `gym.make("FMAB-v0", **options)`. An arm's global mean is the average of the
    agents' local means, so no agent can estimate it alone. Every `sync_period` rounds the agents
    report their counts and sample means, and a server broadcasts a summary of them.

    The seed of `reset` draws the instance, the graph, the rewards and the faults. An episode is
    `terminated` after `horizon` rounds, and is never truncated. This is the first version, v0.

    Action:
        The space is `MultiDiscrete([M] * N)`: an arm for each agent, numbered from 0.

        - With `sync_period="on-demand"` it is `MultiDiscrete([M] * N + [2] * N)`: the arms, and
          then 1 for each agent that reports after this round and 0 for each that does not.
        - With `objective="identify"` an agent may also choose M, or -1, to pull nothing.
        - With `arm_sets`, an agent that is given an arm which it does not hold pulls the next one
          that it does hold. The env warns the first time.

    Observation:
        It is a dict of arrays whose first axis is the agent. Row i is all that agent i knows
        privately.

        - `counts` (N, M): how often the agent has pulled each arm.
        - `means` (N, M): its sample means, or 0 for an arm that it has not pulled.
        - `last_arm` and `last_reward` (N): its latest pull. The arm is -1 after a reset.
        - `time` (N): the number of rounds played.

        Some options add to it.

        - `present` (N), with `absence`: 1 if the agent is there in the coming round.
        - `active` (N), with `activity`: 1 if the agent has a pull in the coming round.
        - `action_mask` (N, M), with `arm_sets`: 1 for each arm that the agent holds. With
          `objective="identify"` it has a further column of ones, for pulling nothing.
        - `broadcast_counts`, `broadcast_means` (N, M) and `broadcast_round` (N): the newest
          broadcast that has reached the agent. They are there with `observe_broadcast`, with
          reports on demand, and under faults that affect the broadcast.
        - `broadcast_heard` (N), with reports on demand: how many agents that broadcast sums up.

    Reward:
        It is a training signal that `signal` chooses, summed over the agents. An agent with no
        pull, or a liar, adds 0, and each upload takes `upload_cost` off. A board never shows the
        reward to a policy.

    Info:
        - `broadcast`, if there is a server: what it last sent. This is a dict of `counts` (each
          arm's maximum over the agents), `means` (each arm's unweighted mean over the agents), the
          `round` after which it was sent, and `fresh`, which is true if that round has just ended.
        - `agent_rewards` (N): each agent's share of the reward, or zeros after a reset.
        - In the last step only: `regret`, the number of `uploads`, `total_regret`, which adds
          their cost, and `dynamic_regret` if the means change.

    Args:
        render_mode: What `render` returns: "rgb_array" for an image, "ansi" for text, or None.
        **options: Any of the keyword arguments below. One that you give overrides the scenario's
            value, which overrides the default. Giving None is the same as leaving it out. Give at
            most one of `scenario`, `means` and `data`. The options from `lower_is_better` onwards
            say how a table is read, and need `means` or `data`. There are longer accounts in
            docs/environment.md, docs/faults.md and docs/your-data.md.

    Keyword Args:
        scenario: What draws the local means at each reset. It is a name followed by any
            `,key=value` pairs, as in "linear,gap=0.2", or a function `(rng, **params)`. The command
            `fmab list` shows the names. Default: "model1".
        means: An N x M matrix of local means, in place of a scenario: an array, a DataFrame or a
            file. An S x N x M array gives means that change. Default: none.
        data: A long table of observations or of their summaries, in place of a scenario: a
            DataFrame or a file. A pull resamples one of the agent's observations of that arm, or is
            drawn from their summary. Default: none.
        n_agents: N, to resize a drawn scenario. Default: the scenario's.
        n_arms: M, to resize a drawn scenario. Default: the scenario's.
        instance_seed: A seed whose instance and graph every episode has, so that only the rewards
            and the faults vary. Default: none, so that each reset draws them again.
        shuffle_arms: Whether to permute the arms of each instance. Default: True if the scenario is
            drawn, and otherwise False.
        horizon: T, the number of rounds in an episode. Default: 10000.
        sync_period: E, the number of rounds between broadcasts, or "on-demand" to let the action
            say who reports. Default: 10.
        upload_cost: What one upload costs, in units of regret. Default: 0.0.
        distribution: The law of the rewards around their means: "gaussian", "bernoulli",
            "student-t,df=3", "pareto,shape=3" or a frozen SciPy distribution. Default: "gaussian".
        noise: The standard deviation of the rewards, or one for each agent. It may be 0. For
            Bernoulli or resampled rewards it is only the scale of policies' confidence widths.
            Default: 1.0, or 0.5 for Bernoulli rewards, or the pooled deviation of `data`.
        graph: Which agents are neighbours: "complete", "ring", "path", "star", "grid",
            "erdos-renyi,p=0.3" (drawn for each instance), a networkx graph or a file.
            Default: "complete".
        server: Whether there is a server. Without one there is no periodic broadcast, and reports
            on demand go to the neighbours. Default: True.
        alpha: The personalisation, from 0 to 1. An agent's objective is `alpha` times its local
            mean plus `1 - alpha` times the global mean. Default: 0.0.
        weights: The agents' weights in the global mean: N numbers, an N x N matrix whose column i
            is agent i's objective, or "size" to weigh by the observations in `data`. The broadcast
            stays unweighted. Default: equal weights.
        objective: Either "regret", or "identify" to name the best arm in the fewest pulls.
            Default: "regret".
        delta: The chance of a wrong answer that `objective="identify"` allows. Default: 0.05.
        warm_start: Whether each agent begins with one sample of each arm, which the server has
            broadcast. Those pulls are in the counts but not in the regret. Default: True.
        signal: What the reward is. With "global", each sampled reward is moved to the objective's
            mean. With "regret", it is minus the round's regret. With "local", it is the sum of the
            raw rewards. Default: "global".
        observe_broadcast: Whether to put the broadcast in the observation too, for learners that
            never see `info`. Default: False.
        obs_dtype: Either "native", for float64 means and rewards and int64 for the rest, or
            "float32" for learners and wrappers. Counts are then exact up to 2^24.
            Default: "native".
        loss: The chance that a message to one receiver is lost. It is still charged. Default: 0.0.
        delay: The rounds that a message takes, each way: a number, "geometric,mean=10" or
            "uniform,low=0,high=9". Default: 0.
        link_failure: The chance that an edge of the graph is down in a round. Links to a server are
            not edges. Default: 0.0.
        absence: The chance that an agent is away for a block of `outage` rounds, or one chance for
            each agent. While away, it does not pull, send or receive. Default: 0.0.
        outage: The number of rounds in a block of `absence`. Default: 1.
        message_bits: The bits to which each value in a message is rounded: 64, 32 or 16.
            Default: 64.
        activity: The chance that an agent has a pull in a round, or one chance for each agent.
            Without a pull it still sends and receives. Default: 1.0.
        arm_sets: The arms that each agent holds, and so may pull: an N x M mask, or "random,size=K"
            (drawn for each instance). Default: every agent holds every arm.
        liars: How many agents lie. The seed chooses them, and the objective and the regret are
            those of the honest agents. Default: 0.
        attack: What a liar does. With "flip,strength=10" its rewards have reversed and stretched
            means, and with "garble" it sends huge values or NaN. A function, or "file.py:function",
            returns the values that it sends. Default: "flip".
        changes: How many times the means are drawn again, at evenly spaced rounds. Default: 0.
        change_rounds: The rounds after which the means change, as in `[1000, 5000]`.
            Default: evenly spaced by `changes`.
        lower_is_better: Whether the table's values are costs. The rewards are then their negatives,
            or 1 - p if they are Bernoulli. Default: False.
        ignore: The label of an agent or arm to leave out, or a list of labels. Default: none.
        ignore_agent: The labels of agents to leave out, where an arm has the same label.
            Default: none.
        ignore_arm: The labels of arms to leave out, where an agent has the same label.
            Default: none.
        keep: The labels of agents or arms to take as they are, though they look like totals, counts
            or other summaries. Default: none.
        missing: What an empty cell is: "error", or "unavailable" for an arm that its agent does not
            hold. Default: "error".
        delimiter: What separates the cells of a text file: a character, "tab" or "space".
            Default: detected.
        decimal: The file's decimal mark, "." or ",". Default: detected.
        encoding: The encoding of a text file. Default: UTF-8, or what its byte-order mark says.
        sheet: Which sheet of a workbook, file of a .zip or MATLAB variable to read.
            Default: the only one.
        skip_rows: How many rows to ignore at the top of the file. Default: title rows are detected.
        header: Whether the first row of `means` holds labels. Default: detected.
        row_labels: Whether the first column of `means` holds labels. Default: detected.
        transpose: Whether the rows of `means` are the arms. Default: the rows are the agents, and
            a file that suggests otherwise is an error.
        agent_column: The column of `data` that names the agent, or a list if the label spans
            several columns. Default: "agent".
        arm_column: The column of `data` that names the arm, or a list if the label spans several
            columns. Default: "arm".
        reward_column: The column of `data` that holds one observed reward in each row. In a wide
            table, this and the five column options below are lists, with a column for each arm.
            Default: "reward".
        successes_column: The column of `data` that counts successes, for Bernoulli rewards.
            Default: none.
        trials_column: The column of `data` that counts the trials behind `successes_column`.
            Default: none.
        mean_column: The column of `data` that holds means, for Gaussian rewards. Default: none.
        sd_column: The column of `data` that holds the standard deviations of `mean_column`.
            Default: none, and then you give `noise`.
        count_column: The column of `data` that counts the observations behind `mean_column`.
            Default: none, so that all rows weigh alike.
        success: Which of the two outcomes in `reward_column` is the good one, as in "alive".
            Default: none, since numbers, TRUE/FALSE and Yes/No need none.
        max_agents: Keep only this many agents of `data`: those with the most observations.
            Default: all agents.
        min_samples: Keep only the arms of `data` with this many observations at every agent. With
            `missing="unavailable"`, empty the cells that have fewer instead. Default: all arms.

    Attributes:
        problem: What a policy may know of the episode. Read it after `reset`, which may draw a new
            graph or new arm sets.
        observation_space: The space of the observation that is described above.
        action_space: The space of the action that is described above.
        render_mode: The mode that the env was made with.
        metadata: The render modes and the frame rate, for Gymnasium.

    Raises:
        FMABError: If an option is unknown or invalid, or a file cannot be read.

    Examples:
        Agent 0 prefers arm 0, but arm 1 has the best global mean, 1.5.

        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> means = [[1.0, 0.0], [0.0, 3.0]]
        >>> env = gym.make("FMAB-v0", means=means, noise=0, horizon=2)
        >>> obs, info = env.reset(seed=0)
        >>> info["broadcast"]["means"].tolist()
        [0.5, 1.5]
        >>> obs, reward, terminated, truncated, info = env.step([1, 1])
        >>> reward, terminated
        (3.0, False)
        >>> obs, reward, terminated, truncated, info = env.step([0, 1])
        >>> obs["counts"].tolist()
        [[2, 2], [1, 3]]
        >>> terminated, info["regret"]
        (True, 1.0)
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        if render_mode is not None:
            self.render_mode = validate.choice("render_mode", render_mode, RENDER_MODES)
        setting = make_setting(**options)

        self.problem = setting.problem
        self.observation_space = spaces.observation_space(
            self.problem, setting.shows_broadcast, obs_dtype=setting.obs_dtype
        )
        self.action_space = spaces.action_space(self.problem)

        self._simulation = Simulation(setting, substitution=ArmSubstitution())
        self._recorder: Recorder | None = None  # There is one once Stable-Baselines3 trains here.
        self._rounds_left: int | None = None  # It is None until the first reset.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode.

        Args:
            seed: The seed of the instance, the graph, the rewards and the faults. With None, the
                env's generator draws one from 2^63 upwards, where no board's seed lies.
            options: It must be None or empty, since options are given when the env is made.

        Returns:
            The first observation and its info.

        Raises:
            FMABError: If the seed is invalid, if there are options, or if the scenario draws an
                invalid instance.
        """
        refuse_reset_options(options)
        if seed is None:
            run_seed = unlisted_seed(self.np_random)
        else:
            seed = check_seed(seed)
            run_seed = seed

        # The generator is seeded last, so that an instance which is refused leaves it as it was.
        self.problem = self._simulation.start(run_seed).problem
        super().reset(seed=seed)
        self._rounds_left = self.problem.horizon
        observation, info = self._observe()

        if self._recorder:
            self._recorder.note_observation(observation, is_step=False)
        learner = calling_learner()
        if learner:
            self._recorder = start_recording(learner, self.problem, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Play one round.

        Args:
            action: An arm for each agent and then, with reports on demand, whether each reports.

        Returns:
            The observation, the reward, whether this was the last round, False (the episode is
            never truncated) and the info.

        Raises:
            FMABError: If the action is invalid, which leaves the env as it was, or if no episode
                is in progress.
        """
        if not self._rounds_left:
            self._require_reset()
            raise EpisodeError(
                f"the episode ended at its horizon of {self.problem.horizon} rounds: call reset"
            )

        reward = self._simulation.step(spaces.translate_idle(action, self.problem))
        self._rounds_left -= 1
        observation, info = self._observe()
        if self._recorder:
            self._recorder.note_observation(observation, is_step=True)

        terminated = self._rounds_left == 0
        if terminated:
            info |= self._simulation.totals()
        return observation, reward, terminated, False, info

    def action_masks(self) -> Array:
        """Return which values each part of the action may take, as MaskablePPO expects them.

        Returns:
            A flat boolean array: each agent's mask of the arms in turn and then, with reports on
            demand, two true values for each agent.

        Raises:
            FMABError: If no episode has started.
        """
        self._require_reset()
        return spaces.flat_action_mask(self._simulation.worlds[0].held, self.problem)

    def render(self) -> Any:
        """Draw the pull counts and the regret so far.

        Returns:
            An image of shape (height, width, 3) in the mode "rgb_array", a string in the mode
            "ansi", and None if the env has no render mode.

        Raises:
            FMABError: If there is a render mode and no episode has started.
        """
        if self.render_mode is None:
            return None
        self._require_reset()
        return render_run(self._simulation, self.render_mode)

    @property
    def local_means(self) -> Floats:
        """The true N x M means of the coming round's rewards. Policies must not read them."""
        self._require_reset()
        return read_only(np.array(self._simulation.world.local_means[0]))

    @property
    def regret(self) -> float:
        """The static regret so far, summed over the agents. Policies must not read it."""
        if self._rounds_left is None:
            return 0.0
        return self._simulation.regret().static

    @property
    def dynamic_regret(self) -> float:
        """The regret so far against each round's best arm. Policies must not read it."""
        if self._rounds_left is None:
            return 0.0
        return self._simulation.regret().dynamic

    @property
    def counts(self) -> dict[str, int]:
        """What the reports and broadcasts have used so far: messages, bits, uploads and so on."""
        return counts_in(self._simulation.world.ledger[0], ALL_COUNTS)

    @property
    def liars(self) -> list[int]:
        """The agents that lie in the current episode. Policies must not read them."""
        self._require_reset()
        return np.flatnonzero(~self._simulation.world.is_honest[0]).tolist()

    @property
    def agent_labels(self) -> list[str]:
        """The label of each agent, or its number if the instance has no labels."""
        agent_labels, _ = self._simulation.labels()
        return agent_labels

    @property
    def arm_labels(self) -> list[str]:
        """The label of each arm in the current instance's order, or else its number."""
        _, arm_labels = self._simulation.labels()
        return arm_labels

    def _observe(self) -> tuple[Observation, Info]:
        """Return the current observation and info, in new arrays."""
        simulation = self._simulation
        observation, info = simulation.observe()
        observation = spaces.cast(observation, simulation.setting.obs_dtype)
        info["agent_rewards"] = simulation.worlds[0].signals.copy()
        return observation, info

    def _require_reset(self) -> None:
        """Raise if the env has never been reset."""
        if self._rounds_left is None:
            raise EpisodeError("no episode has started: call reset first")
