import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import EVENT_OPTIONS, run_command


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --data LAB --output OUT", r"--events.*T0 \(90\), T1 \(\d+\), T2"),
        ("train --data LAB --events T1=a T9=b --output OUT", "cue 'T9'"),
        ("train --data LAB --events T1=a T2=a --output OUT", "two classes"),
        ("train --data LAB --events T1=a T1=b --output OUT", "two classes"),
        ("train --data LAB --events T1= --output OUT", "CUE=CLASS"),
        (f"train --data LAB {EVENT_OPTIONS} --rest R --output OUT", "cue 'R'"),
        (
            f"train --data LAB {EVENT_OPTIONS} --channels C3 Nose --output OUT",
            "near Nose",
        ),
        (f"train --data LAB {EVENT_OPTIONS} --resample 50 --output OUT", "below 25 Hz"),
        (
            f"train --data LAB {EVENT_OPTIONS} --window 3 1 --output OUT",
            "end after it starts",
        ),
        (
            f"evaluate --data LAB {EVENT_OPTIONS} --later-days",
            "none is left to score for P1",
        ),
        ("train --output OUT", "--data or --dataset"),
        ("predict MODEL RAW --output RAW", "also uses it"),
        ("predict MODEL RAW --output MODEL", "also uses it"),
        ("predict RAW RAW", "Can't load"),
        ("predict MODEL RAW --continuous --learn", "no labels"),
        ("predict MODEL RAW --continuous --false-commands -1", "false_commands"),
    ],
)
def test_main_reports_invalid_arguments(paths, line, message):
    with pytest.raises(SystemExit, match=message):
        run_command(line, **paths)
    assert not paths["OUT"].exists()


def test_help_does_not_import_numpy():
    script = Path(sys.executable).with_name("bttadg")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", script, "train", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--like" in result.stdout
    assert "numpy" not in result.stderr
