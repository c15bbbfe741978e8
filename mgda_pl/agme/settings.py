"""What an exploration's config says."""

from dataclasses import dataclass, field
from typing import Any, Literal

from mgda_pl.errors import require, require_fraction, require_non_negative, require_positive

MOST_TRIALS = 2_000_000


@dataclass
class ScenarioSettings:
    """What is explored: a Gymnasium environment, or a plain function.

    Args:
        env: A Gymnasium id. `module:Name-v0` imports the module that registers it.
        env_options: For `gymnasium.make`.
        function: In place of `env`, `module:name` of a function from a vector of parameters to an outcome.
        low: The least value of each of the function's parameters.
        high: The greatest.
        outcome: What explorers see of the final state: the achieved goal or observation, or the rendered image.
        policy: One target held throughout, or a dynamic movement primitive that leaves the start and returns.
        joint_step: Targets are joint angles, the observation's first columns, and a full action turns a joint this
            far. Default: targets are the actions themselves.
        steps: The most steps of a trial.
        bases: The basis functions of a movement primitive, for each action column.
        sensor_noise: The deviation of noise added to what explorers see, in its own units.
        glitch_rate: The share of readings that are replaced by wild ones.
    """

    env: str | None = None
    env_options: dict[str, Any] = field(default_factory=dict)
    function: str | None = None
    low: list[float] | None = None
    high: list[float] | None = None
    outcome: Literal["state", "camera"] = "state"
    policy: Literal["posture", "dmp"] = "posture"
    joint_step: float | None = None
    steps: int = 50
    bases: int = 4
    sensor_noise: float = 0.0
    glitch_rate: float = 0.0

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, bases=self.bases, joint_step=self.joint_step)
        require_non_negative(sensor_noise=self.sensor_noise)
        require_fraction(glitch_rate=self.glitch_rate)


@dataclass
class SearchSettings:
    """How explorers choose and perturb policies.

    Args:
        noise: The deviation of the perturbation, as a share of each parameter's range. Default: the explorer's own.
        neighbours: k. An outcome's isolation is its mean distance to this many others.
        patience: An outcome's isolation counts half once it has been the basis goal this often.
        noise_spread: Each trial's noise is up to this many times smaller or larger.
        random_share: The share of trials that try a uniformly random policy.
        target_noise: Of skill babbling's targets, as a multiple of the outcomes' spread so far. A large one
            aims at the edge of what is known.
        faithful: The published rules: without patience, noise_spread or random_share.
    """

    noise: float | None = None
    neighbours: int = 5
    patience: float = 8.0
    noise_spread: float = 2.0
    random_share: float = 0.05
    target_noise: float = 128.0
    faithful: bool = False

    def __post_init__(self) -> None:
        require_positive(noise=self.noise, neighbours=self.neighbours, patience=self.patience)
        require_non_negative(target_noise=self.target_noise)
        require_fraction(random_share=self.random_share)
        require(self.noise_spread >= 1, f"noise_spread must be 1 or more, not {self.noise_spread}")
        require(self.neighbours <= 1000, "neighbours is past the limit of 1,000")


@dataclass
class GoalSettings:
    """The test goals. Explorers never see them.

    Args:
        count: How many to draw from the environment's own `desired_goal`.
        file: An .npy file of goals, one a row, in place of those.
        threshold: A goal is reached if the outcome ends nearer than this. Default: the environment's `threshold`.
    """

    count: int = 200
    file: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        require_positive(count=self.count, threshold=self.threshold)
