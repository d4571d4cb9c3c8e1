"""Our alignment and calibrator around other networks, and around a pyriemann chain.

python -m benchmarks.backbones 2a-subject --backbones ShallowFBCSPNet --device cuda
"""

import argparse
from collections.abc import Iterator
from typing import Any

import torch
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.networks import ARCHITECTURES
from benchmarks.protocols import PROTOCOLS, Trials, fit_pipeline, iter_folds
from benchmarks.scoring import Result, average_scores, print_table, score_results
from bttadg_sk import SlidingWindowClassifier

BACKBONES = ("pyriemann", *ARCHITECTURES)


def make_backbone_params(backbone: str, source: Trials, device: str) -> dict[str, Any]:
    """Return the pipeline parameters that put ``backbone`` in place of our network."""
    if backbone == "pyriemann":
        chain = make_pipeline(
            Covariances(), TangentSpace(), LogisticRegression(max_iter=1000)
        )
        return {"net": SlidingWindowClassifier(chain, window=2, step=1)}
    torch.manual_seed(0)
    n_classes = len(set(source.y))
    module = ARCHITECTURES[backbone](*source.X.shape[1:], n_classes, source.sfreq)
    return {"net__module": module, "net__device": device}


def run_backbones(protocol: str, backbones: list[str], device: str) -> Iterator[Result]:
    for source, test in iter_folds(protocol):
        for backbone in backbones:
            params = make_backbone_params(backbone, source, device)
            pipe = fit_pipeline(source, 0, **params)
            for session in test.iter_sessions():
                for method, model in {"aligned": pipe[:2], "calibrated": pipe}.items():
                    yield backbone, method, session, model.predict_proba(session.X)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "protocol", nargs="?", choices=list(PROTOCOLS), default="physionet-mixed"
    )
    parser.add_argument(
        "--backbones",
        nargs="+",
        choices=BACKBONES,
        default=["EEGNet", "pyriemann"],
        help="ShallowFBCSPNet and ATCNet need braindecode",
    )
    parser.add_argument("--device", default="cpu", help="the device for the networks")
    args = parser.parse_args(argv)
    results = run_backbones(args.protocol, args.backbones, args.device)
    scores = score_results(results, protocol=args.protocol)
    for value, digits in {"accuracy": 1, "log loss": 3, "ECE": 3}.items():
        print_table(value, average_scores(scores, ["condition", "method"], value), digits)


if __name__ == "__main__":
    main()
