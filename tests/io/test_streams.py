import numpy as np
import pytest

from bttadg_sk._io.streams import MarkerParser, StreamDescription


def make_parser(labels, sfreq=0, declared_type="markers", is_text=False, **kwargs):
    description = StreamDescription(
        "cues", declared_type, "", sfreq, is_text, labels, [""] * len(labels)
    )
    return MarkerParser(description, **kwargs)


@pytest.mark.parametrize("chunk_size", [1, 7, 100])
@pytest.mark.parametrize("is_text", [False, True])
def test_marker_parser_gives_one_marker_for_held_code(chunk_size, is_text):
    codes = np.repeat([2, 0, 1, 0, 1], 20)[:, None]
    if is_text:
        codes = np.array(["", "1", "2"], object)[codes]
    timestamps = 50 + np.arange(100) / 10
    # The first code was already held when the inlet opened.
    parser = make_parser([""], sfreq=10, is_text=is_text, start_time=49.95)
    markers = [
        marker
        for i in range(0, 100, chunk_size)
        for marker in parser.push(codes[i:][:chunk_size], timestamps[i:][:chunk_size])
    ]
    assert [(marker.time, marker.name) for marker in markers] == [(54, "1"), (58, "1")]


@pytest.mark.parametrize(
    ("labels", "declared_type", "sample", "expected"),
    [
        (["", ""], "markers", [2, 0], ["2"]),
        (["", "", ""], "markers", [0, 769, np.nan], ["769"]),
        (["trial", "code", "time"], "markers", [1, 2, 0.5], ["2"]),
        (["T1", "T2"], "markers", [0, 1], ["T2"]),
        (["cue left", "cue right"], "annotations", [0, -1], ["cue right"]),
        (["T1"], "annotations", [4.1], ["T1"]),
        (["code"], "markers", [0], ["0"]),
    ],
)
def test_marker_parser_reads_numeric_channels(labels, declared_type, sample, expected):
    parser = make_parser(labels, declared_type=declared_type)
    markers = parser.push(np.array([sample], float), np.array([1.0]))
    assert [marker.name for marker in markers] == expected
