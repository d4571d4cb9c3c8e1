"""Converting a decoder's records to and from the keys of the saved format.

The keys belong to the format and are independent of the attribute names. A change to
them requires a migration.
"""

from torch import nn

from bttadg_sk._persistence.archive import Tree
from bttadg_sk._persistence.model_file import export_steps, import_steps
from bttadg_sk._utils.validation import check_number
from bttadg_sk.decoder.asynchronous import AsynchronousControl, OperatingCurve
from bttadg_sk.decoder.montage import Montage
from bttadg_sk.decoder.preprocessing import PreprocessingConfig
from bttadg_sk.pipeline import AdaptivePipeline

_MAX_TRIAL_SAMPLES = 10**7


def export_config(config: PreprocessingConfig) -> Tree:
    return {
        "events": config.events,
        "cap": {
            "ch_names": config.montage.ch_names,
            "positions": config.montage.positions,
        },
        "sfreq": config.sfreq,
        "band": config.band,
        "window": config.window,
    }


def import_config(tree: Tree) -> PreprocessingConfig:
    config = PreprocessingConfig(
        events=tree["events"],
        montage=Montage(tree["cap"]["ch_names"], tree["cap"]["positions"]),
        sfreq=tree["sfreq"],
        band=tree["band"],
        window=tree["window"],
    )
    check_number("n_times", config.n_times, 1, _MAX_TRIAL_SAMPLES)
    return config


def export_control(control: AsynchronousControl | None) -> Tree | None:
    if control is None:
        return None
    return {
        "detector": export_steps(control.detector.steps),
        "rest": control.rest,
        "thresholds": control.curve.thresholds,
        "false_rates": control.curve.false_rates,
        "right_shares": control.curve.correct_fractions,
        "wrong_shares": control.curve.incorrect_fractions,
        "rest_minutes": control.curve.rest_minutes,
    }


def import_control(
    tree: Tree | None, module: nn.Module | None
) -> AsynchronousControl | None:
    if tree is None:
        return None
    curve = OperatingCurve(
        thresholds=tree["thresholds"],
        false_rates=tree["false_rates"],
        correct_fractions=tree["right_shares"],
        incorrect_fractions=tree["wrong_shares"],
        rest_minutes=tree["rest_minutes"],
    )
    detector = AdaptivePipeline(import_steps(tree["detector"], module))
    return AsynchronousControl(detector, tree["rest"], curve)
