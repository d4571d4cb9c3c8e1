"""What the commands say of the data that they use, and of the scores that result."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from bttadg_sk._utils.names import format_counts, format_list
from bttadg_sk.decoder.preprocessing import PreprocessingConfig
from bttadg_sk.decoder.results import select_scored_trials

# A person without control scores this far below chance in one of 40 sessions.
_BELOW_CHANCE_ALPHA = 0.025


def describe_data(
    subjects: Iterable[object],
    sessions: Iterable[object],
    labels: Iterable[object],
    ch_names: Sequence[str],
) -> str:
    """List the subjects, sessions, channels and trials.

    ``subjects`` and ``sessions`` are paired, and ``labels`` has a class for each trial.
    """
    pairs = dict.fromkeys(zip(map(str, subjects), map(str, sessions)))
    session_counts = Counter(subject for subject, _ in pairs)
    session_names = dict.fromkeys(session or "unnamed" for _, session in pairs)
    label_counts = Counter(str(label) or "unlabeled" for label in labels)
    rows = [
        (len(session_counts), "subject", format_list(session_counts)),
        (len(pairs), "session", format_list(session_names)),
        (len(ch_names), "channel", ", ".join(ch_names)),
        (label_counts.total(), "trial", format_counts(label_counts)),
    ]
    return "\n".join(
        f"  {count} {noun}{'' if count == 1 else 's'}: {text}"
        for count, noun, text in rows
    )


def describe_preprocessing(config: PreprocessingConfig) -> dict[str, object]:
    """Return the settings that a report lists."""
    return {
        "channels": config.montage.ch_names,
        "band": "{:g} to {:g} Hz".format(*config.band),
        "window": "{:g} to {:g} s after the cue".format(*config.window),
    }


def describe_low_accuracy(trials: pd.DataFrame) -> str | None:
    """Point out an accuracy that is significantly below chance."""
    scored = select_scored_trials(trials)
    if scored.empty:
        return None
    n_correct = np.count_nonzero(scored["label"] == scored["predicted"])
    # The agreement of independent labels and predictions with these frequencies.
    chance = (
        scored["label"].value_counts(normalize=True)
        * scored["predicted"].value_counts(normalize=True)
    ).sum()
    if stats.binom.cdf(n_correct, len(scored), chance) > _BELOW_CHANCE_ALPHA:
        return None
    return (
        f"The accuracy of {n_correct / len(scored):.0%} is far below chance "
        f"({chance:.0%}). The likely causes are left and right electrodes that are "
        "exchanged, on the cap or in --ch-names, and classes that are exchanged in "
        "--events or in the label file."
    )
