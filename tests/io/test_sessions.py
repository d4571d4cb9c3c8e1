from datetime import datetime

import pytest

from bttadg_sk._io.sessions import identify_session, sort_sessions


@pytest.mark.parametrize(
    ("first", "second", "n_days_later", "is_same"),
    [
        ("day1/run1.edf", "day2/run1.edf", 0, False),
        ("eeg/day1/run1.edf", "eeg/day2/run1.edf", 0, False),
        ("pre/run1.edf", "post/run1.edf", 0, False),
        ("a/day1/run1.edf", "b/day1/run1.edf", 0, False),
        ("eeg/day1.edf", "eeg/day2.edf", 0, False),
        ("eeg/run1.edf", "eeg/run2.edf", 1, False),
        ("run1.edf", "run2.edf", 0, True),
        ("Day1_a.edf", "day01_b.edf", 1, True),
        ("Day1/run1.edf", "day_01/run2.edf", 1, True),
        ("ses-02_a.edf", "Session2_b.edf", 0, True),
        ("day1/run1/eeg.edf", "day1/run2/eeg.edf", 0, True),
    ],
)
def test_identify_session_agrees_in_training_and_decoding(
    tmp_path, first, second, n_days_later, is_same
):
    def identify_both(root):
        return [
            identify_session(tmp_path / name, root, "", datetime(2024, 1, 1 + n_days))
            for name, n_days in ((first, 0), (second, n_days_later))
        ]

    assert (len({session.name for session in identify_both(tmp_path)}) == 1) == is_same
    earlier, later = identify_both(None)
    assert earlier.is_continued_by(later) == is_same


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("day10 day2 day10", "day2 day10"),
        ("2024-02-01 2023-12-31", "2023-12-31 2024-02-01"),
        ("train test", "train test"),
        ("31/12/2023 1/2/2024", "31/12/2023 1/2/2024"),
    ],
)
def test_sort_sessions_orders_only_numbers_and_iso_dates(names, expected):
    assert sort_sessions(names.split()) == expected.split()
