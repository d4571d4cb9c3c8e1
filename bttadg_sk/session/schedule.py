"""The settings of a cued run, and its balanced order of trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from bttadg_sk._utils.validation import check_number

# Each block has this many trials of each class, so a run that is stopped early is
# nearly balanced too.
_BLOCK_TRIALS_PER_CLASS = 3
# Rest is longer by a random fraction up to this, so that no cue can be anticipated.
_MAX_REST_JITTER = 0.5
_MAX_TRIALS_PER_CLASS = 500
_PHASE_SECONDS_RANGE = (0.5, 60)


@dataclass(frozen=True)
class RunSettings:
    n_trials_per_class: int = 10
    fixation_seconds: float = 2.0
    #: The cue is shown alone, and then together with the feedback.
    cue_seconds: float = 1.0
    feedback_seconds: float = 3.0
    rest_seconds: float = 2.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_number(
            "Trials per class",
            self.n_trials_per_class,
            1,
            _MAX_TRIALS_PER_CLASS,
            integer=True,
        )
        check_number("Seed", self.seed, 0, 2**31, integer=True)
        for phase in ("fixation", "cue", "feedback", "rest"):
            seconds = getattr(self, f"{phase}_seconds")
            check_number(f"The {phase} time in seconds", seconds, *_PHASE_SECONDS_RANGE)

    @property
    def task_seconds(self) -> float:
        """The duration of the imagery."""
        return self.cue_seconds + self.feedback_seconds


@dataclass(frozen=True)
class PlannedTrial:
    label: str
    rest_seconds: float


def plan_trials(
    classes: Sequence[str], settings: RunSettings, run_number: int
) -> list[PlannedTrial]:
    """Return a run's trials, which depend only on the seed and on the run's number."""
    rng = np.random.default_rng([settings.seed, run_number])
    labels = list(classes) * settings.n_trials_per_class
    return [
        PlannedTrial(
            block[index], settings.rest_seconds * (1 + rng.uniform(0, _MAX_REST_JITTER))
        )
        for block in batched(labels, _BLOCK_TRIALS_PER_CLASS * len(classes))
        for index in rng.permutation(len(block))
    ]
