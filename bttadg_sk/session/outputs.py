"""The output directory of a session."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk._io.runs import Cue
from bttadg_sk._io.tables import write_csv
from bttadg_sk._utils.files import check_writable
from bttadg_sk.decoder.commands import Command
from bttadg_sk.decoder.decoder import Decoder
from bttadg_sk.decoder.results import make_command_table, make_trial_table
from bttadg_sk.decoder.stream import DecodedTrial
from bttadg_sk.decoder.summary import describe_preprocessing
from bttadg_sk.evaluation.participant import write_participant_report
from bttadg_sk.session.schedule import RunSettings

_TRIALS = "trials.csv"
_COMMANDS = "commands.csv"
_MODEL = "model.npz"
_REPORT = "report.html"
_RECORDINGS = "run-*_raw.fif"


@dataclass(frozen=True)
class RunResult:
    """A run that has ended. ``settings`` is None for free control."""

    path: Path
    settings: RunSettings | None
    #: The cues of the trials that were recorded whole.
    completed: list[Cue] = field(default_factory=list)
    n_broken: int = 0
    trials: list[DecodedTrial] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)


class OutputDirectory:
    """Creates the directory, and refuses one that has another session's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.report_path = path / _REPORT
        if existing := self.list_files():
            raise FileExistsError(
                f"{path} already has {', '.join(existing)}, and a session replaces no "
                "file. Give --output a new directory."
            )
        if path.exists() and not path.is_dir():
            raise NotADirectoryError(f"--output takes a directory, and {path} is a file.")
        self._is_new = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
        check_writable(self.report_path)

    def close(self) -> None:
        """Remove the directory if it is new and has stayed empty."""
        if self._is_new:
            with contextlib.suppress(OSError):
                self.path.rmdir()

    def list_files(self) -> list[str]:
        patterns = (_RECORDINGS, _TRIALS, _COMMANDS, _MODEL, _REPORT)
        return [
            path.name for pattern in patterns for path in sorted(self.path.glob(pattern))
        ]

    def get_recording_path(self, run_number: int) -> Path:
        return self.path / _RECORDINGS.replace("*", f"{run_number:02d}")

    def write_results(self, runs: Sequence[RunResult], decoder: Decoder | None) -> None:
        """Write the model and the tables, as they are after ``runs``."""
        if decoder:
            decoder.save(self.path / _MODEL)
        if any(run.settings for run in runs):
            write_csv(_tabulate_trials(runs, decoder), self.path / _TRIALS)
        if free := [(run.path.name, run.commands) for run in runs if not run.settings]:
            write_csv(make_command_table(free), self.path / _COMMANDS)

    def write_report(
        self,
        runs: Sequence[RunResult],
        decoder: Decoder | None,
        classes: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        task_times = [run.settings.task_seconds for run in runs if run.settings]
        settings: dict[str, object] = {run.path.name: _describe_run(run) for run in runs}
        if decoder:
            settings |= describe_preprocessing(decoder._config)
        write_participant_report(
            self.report_path,
            "/".join(self.path.parts[-2:]) or Path.cwd().name,
            # Opened together, runs of a flat or repeating signal could pass for copies.
            [recording for run in runs for recording in open_recordings(run.path)],
            CueMapper({name: name for name in classes}),
            task_seconds=min(task_times, default=0),
            trials=_tabulate_trials(runs, decoder) if decoder else None,
            bad_channels=decoder._list_bad_channels() if decoder else [],
            settings=settings,
            notes=notes,
        )


def _tabulate_trials(runs: Sequence[RunResult], decoder: Decoder | None) -> pd.DataFrame:
    if decoder:
        trials = [(run.path.name, run.trials) for run in runs]
        return make_trial_table(trials, decoder.classes_)
    rows = [(run.path.name, cue.time, cue.name) for run in runs for cue in run.completed]
    return pd.DataFrame(rows, columns=["file", "onset", "label"])


def _describe_run(run: RunResult) -> str:
    settings = run.settings
    if settings is None:
        return f"free control; {len(run.commands)} commands"
    return (
        f"{len(run.completed)} whole and {run.n_broken} broken trials; fixation "
        f"{settings.fixation_seconds:g} s, cue {settings.cue_seconds:g} s, feedback "
        f"{settings.feedback_seconds:g} s, rest from {settings.rest_seconds:g} s; seed "
        f"{settings.seed}"
    )
