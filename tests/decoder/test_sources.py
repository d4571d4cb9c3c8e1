"""Choosing and following streams, with mock senders on the loopback address."""

import time
from contextlib import closing

import numpy as np
import pytest

from bttadg_sk.decoder import sources
from bttadg_sk.decoder.inlets import Resolver
from bttadg_sk.decoder.sources import EEGSource, MarkerSource, select_eeg_outlets
from tests.decoder.senders import (
    make_stream_name,
    open_cue_outlet,
    open_outlet,
    push_samples,
    wait_until,
)

CH_NAMES = ["C3", "Cz", "C4"]


@pytest.fixture(scope="module")
def resolver():
    with closing(Resolver()) as resolver:
        yield resolver


@pytest.fixture
def name(monkeypatch):
    monkeypatch.setattr(sources, "_IDLE_TIMEOUT", 0.2)
    return make_stream_name()


def find_outlets(resolver, name, count):
    wait_until(lambda: len(resolver.list_outlets(name)) == count)
    return resolver.list_outlets(name)


def receive_chunk(source, *outlets):
    """Send each outlet's index as its samples, until the source has some."""

    def pull_chunks():
        for index, outlet in enumerate(outlets):
            push_samples(outlet, np.full((outlet.n_channels, 2), index))
        return source.pull_chunks()

    return wait_until(pull_chunks)[0]


@pytest.mark.parametrize("motion_type", ["Accelerometer", "EEG"])
def test_eeg_source_prefers_eeg_to_motion_of_same_name(resolver, name, motion_type):
    eeg = open_outlet(name, CH_NAMES, 250)
    motion = open_outlet(name, ["AccX", "AccY", "AccZ"], 250, stype=motion_type)
    cues = open_cue_outlet(name)
    outlets = select_eeg_outlets(find_outlets(resolver, name, 3), None)
    source = EEGSource(resolver, outlets, print)
    assert (receive_chunk(source, motion, eeg).samples == 1).all()
    del cues


def test_eeg_source_needs_source_id_for_two_amplifiers(resolver, name):
    amplifiers = [open_outlet(name, CH_NAMES, 250, source_id=key) for key in "ab"]
    outlets = find_outlets(resolver, name, 2)
    with pytest.raises(ValueError, match=r"2 EEG streams.*'a'.*'b'.*--source-id"):
        EEGSource(resolver, outlets, print)
    with pytest.raises(ValueError, match=r"has the source ID 'c'.*'a'.*'b'"):
        select_eeg_outlets(outlets, "c")
    source = EEGSource(resolver, select_eeg_outlets(outlets, "b"), print)
    assert (receive_chunk(source, *amplifiers).samples == 1).all()


@pytest.mark.parametrize(
    ("source_ids", "reason"),
    [("ab", "the amplifier has source ID 'a'"), (["", ""], "it was already open")],
)
def test_eeg_source_waits_for_same_amplifier(resolver, name, source_ids, reason):
    messages = []
    amplifier = open_outlet(name, CH_NAMES, 250, source_id=source_ids[0])
    source = EEGSource(resolver, find_outlets(resolver, name, 1), messages.append)
    other = open_outlet(name, CH_NAMES, 250, source_id=source_ids[1])
    time.sleep(1.1)
    receive_chunk(source, amplifier)
    find_outlets(resolver, name, 2)

    def has_message(text):
        push_samples(other, np.zeros((3, 2)))
        assert all(chunk.samples.all() for chunk in source.pull_chunks())
        return any(text in message for message in messages)

    # The amplifier pauses, and then its program restarts.
    time.sleep(0.1)
    source.pull_chunks()
    wait_until(lambda: has_message("is lost"))
    assert not other.has_consumers
    del amplifier
    wait_until(lambda: has_message(reason))
    amplifier = open_outlet(name, CH_NAMES, 250, source_id=source_ids[0])
    chunk = receive_chunk(source, other, amplifier)
    assert (chunk.samples == 1).all()
    assert chunk.follows_restart
    assert messages[-1] == f"{name} has resumed."


@pytest.mark.parametrize(
    ("new_source_id", "is_old_closed"), [("", True), ("", False), ("new", True)]
)
def test_marker_source_resumes_after_restart(
    resolver, name, new_source_id, is_old_closed
):
    messages = []
    outlets = [open_cue_outlet(name)]
    source = MarkerSource(resolver, find_outlets(resolver, name, 1), messages.append)

    def has_received(cue):
        outlets[-1].push_sample([cue])
        return cue in [m.name for markers, _ in source.pull_markers() for m in markers]

    wait_until(lambda: has_received("T1"))
    if is_old_closed:
        outlets.clear()
        wait_until(lambda: source.pull_markers() == [] and messages)
    outlets.append(open_cue_outlet(name, new_source_id))
    wait_until(lambda: has_received("T2"))
    if is_old_closed:
        assert "is lost" in messages[0]
        wait_until(lambda: has_received("T2") and "has resumed" in messages[-1])


def test_marker_source_ignores_second_cue_program(resolver, name, monkeypatch):
    monkeypatch.setattr(sources, "FORGET_SECONDS", 0)
    messages = []
    outlets = [open_cue_outlet(name, "a")]
    source = MarkerSource(resolver, find_outlets(resolver, name, 1), messages.append)
    outlets.append(open_cue_outlet(name, "b"))
    wait_until(lambda: source.pull_markers() == [] and messages)
    assert "Its markers are not used" in messages[0]
    assert not outlets[1].has_consumers
    with pytest.raises(ValueError, match="Several marker streams"):
        MarkerSource(resolver, find_outlets(resolver, name, 2), print)


def test_marker_source_lists_simultaneous_codes(resolver, name):
    messages = []
    outlet = open_outlet(name, ["", ""], dtype="int32", stype="Markers")
    source = MarkerSource(resolver, find_outlets(resolver, name, 1), messages.append)
    wait_until(lambda: outlet.push_sample(np.array([2, 17])) or source.pull_markers())
    assert "sent the values 2, 17 in one sample" in messages[0]


def test_resolver_lists_other_streams_on_timeout(resolver, name):
    outlet = open_cue_outlet(name)
    find_outlets(resolver, name, 1)
    with pytest.raises(ConnectionError, match=f"named '{name}x' was found.*'{name}'"):
        resolver.wait_for_outlets(f"{outlet.name}x", 0)
