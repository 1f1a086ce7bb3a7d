"""FMAB-v0."""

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
    """The env was used outside an episode."""


def refuse_reset_options(options: dict[str, Any] | None) -> None:
    if options:
        raise FMABError(f"reset takes no options: give {', '.join(options)} when making the env")


class FMABEnv(gym.Env[Observation, Any]):
    """N agents face the same M arms with different local means, and seek the best on average.

    ## Action space
    `MultiDiscrete([M] * N)`: one arm per agent.

    ## Observation space
    A Dict whose first axis is the agent; row i is all that agent i knows privately. `counts` and
    `means` are N x M; `last_arm`, `last_reward` and `time` have length N.

    ## Information
    `info["broadcast"]` holds the server's last `counts` (max over agents), `means` (mean over
    agents), its `round`, and whether it is `fresh`. `info["agent_rewards"]` has each agent's share
    of the reward. The last step's info also has `regret`, `uploads` and `total_regret`.

    ## Rewards
    A training signal summed over agents, chosen by `signal`.

    ## Starting state
    The seed draws the instance and the graph. With `warm_start`, each agent has one free sample
    of each arm and the server has broadcast.

    ## Episode end
    `terminated` after `horizon` rounds; never truncated.

    ## Arguments
    `scenario`, `n_agents`, `n_arms`, `instance_seed`, `shuffle_arms`, `means`, `data`, `horizon`,
    `sync_period`, `distribution`, `noise`, `graph`, `alpha`, `warm_start`, `signal`,
    `observe_broadcast`, `obs_dtype`, `render_mode`, and the file readers' options: see
    docs/environment.md. For what can go wrong, see docs/faults.md.

    ## Version history
    v0: the first version.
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
        self._rounds_left: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        refuse_reset_options(options)
        seed = None if seed is None else check_seed(seed)
        run_seed = unlisted_seed(self.np_random) if seed is None else seed
        self.problem = self._simulation.start(run_seed).problem
        super().reset(seed=seed)
        self._rounds_left = self.problem.horizon
        observation, info = self._observe()
        if self._recorder:
            self._recorder.note(observation, is_step=False)
        if learner := calling_learner():
            self._recorder = start_recording(learner, self.problem, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if not self._rounds_left:
            self._require_reset()
            raise EpisodeError(
                f"the episode ended at its horizon of {self.problem.horizon} rounds: call reset"
            )
        reward = self._simulation.step(spaces.as_arms(action, self.problem))
        self._rounds_left -= 1
        observation, info = self._observe()
        if self._recorder:
            self._recorder.note(observation, is_step=True)
        if not self._rounds_left:
            info |= self._simulation.totals()
        return observation, reward, not self._rounds_left, False, info

    def action_masks(self) -> Array:
        """Return the allowed values of each part of the action, as MaskablePPO takes them."""
        self._require_reset()
        return spaces.flat_action_mask(self._simulation.worlds[0].held, self.problem)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._require_reset()
        return render_run(self._simulation, self.render_mode)

    @property
    def local_means(self) -> Floats:
        """The true N x M means of the coming round's rewards. Not for policies."""
        self._require_reset()
        return read_only(np.array(self._simulation.world.local_means[0]))

    @property
    def regret(self) -> float:
        """The regret so far, summed over agents. Not for policies."""
        return self._simulation.regret().static if self._rounds_left is not None else 0.0

    @property
    def dynamic_regret(self) -> float:
        """The same, against each round's best arm."""
        return self._simulation.regret().dynamic if self._rounds_left is not None else 0.0

    @property
    def counts(self) -> dict[str, int]:
        """What the reports and broadcasts have taken so far: messages, bits, uploads and so on."""
        return counts_in(self._simulation.world.ledger[0], ALL_COUNTS)

    @property
    def liars(self) -> list[int]:
        """The agents that are false in the current run. Not for policies."""
        self._require_reset()
        return np.flatnonzero(~self._simulation.world.is_honest[0]).tolist()

    @property
    def agent_labels(self) -> list[str]:
        return self._simulation.labels()[0]

    @property
    def arm_labels(self) -> list[str]:
        """The label of each arm, in the current instance's order."""
        return self._simulation.labels()[1]

    def _observe(self) -> tuple[Observation, Info]:
        simulation = self._simulation
        observation, info = simulation.observe()
        observation = spaces.cast(observation, simulation.setting.obs_dtype)
        info["agent_rewards"] = simulation.worlds[0].signals.copy()
        return observation, info

    def _require_reset(self) -> None:
        if self._rounds_left is None:
            raise EpisodeError("no episode has started: call reset first")
