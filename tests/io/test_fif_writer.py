import contextlib
import errno
import itertools
import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk._io import fif_writer
from bttadg_sk._io.fif_writer import FifWriter
from bttadg_sk._io.runs import Cue

INFO = mne.create_info(["C3", "a channel with a long name"], 100, "eeg").set_meas_date(0)
SAMPLES = np.random.default_rng(0).standard_normal((2, 800), np.float32)
ANNOTATIONS = [Cue(second + 0.1, f"cue {second}", 0.5) for second in range(8)]


def write_seconds(writer):
    """Write a second at a time, and yield the number of seconds that are complete."""
    writer.write_info(INFO)
    for second in range(8):
        writer.append_samples(SAMPLES[:, 100 * second : 100 * (second + 1)])
        writer.write_annotations(ANNOTATIONS[: second + 1])
        yield second + 1


def read_raw(path):
    with warnings.catch_warnings(action="error"):
        return mne.io.read_raw_fif(path, preload=True, verbose="warning")


@pytest.mark.parametrize("max_part_bytes", [2**30, 4000])
def test_fif_writer_leaves_valid_file_wherever_write_fails(
    tmp_path, monkeypatch, max_part_bytes
):
    def write_until_failure(part, position, content):
        if next(call_counter) == failing_call:
            # The operating system writes a pointer whole or not at all.
            write_bytes(part, position, content[: len(content) // 8 * 4])
            raise OSError(errno.ENOSPC, "No space left on device")
        write_bytes(part, position, content)

    write_bytes = fif_writer._Part._write_bytes
    monkeypatch.setattr(fif_writer._Part, "_write_bytes", write_until_failure)
    monkeypatch.setattr(fif_writer, "_MAX_PART_BYTES", max_part_bytes)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    for failing_call in itertools.count():
        call_counter = itertools.count()
        path = tmp_path / f"{failing_call}_raw.fif"
        writer = FifWriter(path, is_single_precision=True)
        complete_seconds = [0]
        with contextlib.suppress(OSError):
            complete_seconds += write_seconds(writer)
        if n_seconds := complete_seconds[-1]:
            raw = read_raw(path)
            assert raw.n_times in (100 * n_seconds, 100 * n_seconds + 100)
            assert_array_equal(raw.get_data(), SAMPLES[:, : raw.n_times])
            assert list(raw.annotations.description) == [
                item.name for item in ANNOTATIONS[:n_seconds]
            ]
        writer.close()
        if n_seconds == 8:
            break
    assert failing_call > 30
    assert (len(raw.filenames) > 1) == (max_part_bytes == 4000)


def test_fif_writer_keeps_names_times_and_double_precision(tmp_path):
    names = ["a:b", "左手", "&amp; é", "two\nlines"]
    samples = np.full((2, 1_000_000), 1 + 1e-12)
    writer = FifWriter(tmp_path / "a_raw.fif", is_single_precision=False)
    writer.write_info(INFO)
    writer.append_samples(samples)
    writer.write_annotations([Cue(9000.000123 + i, name) for i, name in enumerate(names)])
    writer.close()
    raw = read_raw(tmp_path / "a_raw.fif")
    assert raw.ch_names == INFO.ch_names
    assert list(raw.annotations.description) == names
    assert_allclose(raw.annotations.onset, 9000.000123 + np.arange(4), rtol=0, atol=1e-6)
    assert_array_equal(raw.get_data(), samples)


def test_fif_writer_replaces_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fif_writer, "_MAX_PART_BYTES", 4000)
    other = tmp_path / "a_raw-1.fif"
    other.write_text("another recording")
    with pytest.raises(FileExistsError):
        FifWriter(other, is_single_precision=True)
    writer = FifWriter(tmp_path / "a_raw.fif", is_single_precision=True)
    list(write_seconds(writer))
    writer.close()
    assert other.read_text() == "another recording"
    assert_array_equal(read_raw(tmp_path / "a_raw.fif").get_data(), SAMPLES)
