"""Writers of the file formats, from their specifications, with real recorders' habits."""

import struct
from xml.sax.saxutils import escape

import mne
import numpy as np

CODES = {"T1": 1, "T2": 2}


def list_annotations(raw):
    return [
        (item["onset"] - raw.first_time, item["duration"], item["description"])
        for item in raw.annotations
    ]


def make_trigger(raw, codes=CODES, width=5):
    """Return a stimulus channel with a pulse for each annotation among ``codes``."""
    values = np.zeros(raw.n_times)
    for onset, _, name in list_annotations(raw):
        start = round(onset * raw.info["sfreq"])
        if name in codes:
            values[start : start + width] = codes[name]
    return values


def add_channels(raw, channels, ch_type="eeg"):
    info = mne.create_info(list(channels), raw.info["sfreq"], ch_type)
    extra = mne.io.RawArray(np.array(list(channels.values())), info, raw.first_samp)
    return raw.copy().add_channels([extra], force_update_info=True)


def make_noise(seconds=20, ch_names=("C3", "Cz", "C4"), seed=0, date=None):
    """Return a small recording with the cues T1 and T2 in turn, one every 5 s."""
    samples = 1e-5 * np.random.default_rng(seed).normal(
        size=(len(ch_names), 128 * seconds)
    )
    raw = mne.io.RawArray(samples, mne.create_info(list(ch_names), 128, "eeg"))
    onsets = np.arange(1, seconds - 3, 5)
    annotations = mne.Annotations(onsets, 4, np.resize(["T1", "T2"], len(onsets)))
    return raw.set_meas_date(date).set_annotations(annotations)


def save_fif(raw, path, **kwargs):
    path.parent.mkdir(parents=True, exist_ok=True)
    raw.save(path, **kwargs)
    return path


def write_edf(path, raw, extra=None, pauses=(), encoding="utf-8", extra_unit="uV"):
    """Write EDF+ with records of 1 s.

    ``extra`` has channels of integers, and ``pauses`` the time and length of each pause.
    """
    sfreq = round(raw.info["sfreq"])
    n_records = raw.n_times // sfreq
    microvolts = 1e6 * raw.get_data()[:, : n_records * sfreq]
    limits = np.ceil(np.abs(microvolts).max(axis=1)) + 1
    signals = [
        (name, "uV", int(limit), np.rint(values / limit * 32767))
        for name, limit, values in zip(raw.ch_names, limits, microvolts)
    ]
    signals += [
        (name, extra_unit, 32767, values) for name, values in (extra or {}).items()
    ]

    def add_pauses(time):
        return time + sum(length for start, length in pauses if start <= time)

    lists = [f"+{add_pauses(record)}\x14\x14\0" for record in range(n_records)]
    for onset, duration, name in list_annotations(raw):
        record = min(int(onset), n_records - 1)
        lists[record] += f"+{add_pauses(onset):.5f}\x15{duration:.5f}\x14{name}\x14\0"
    size = max(len(text.encode(encoding)) for text in lists) // 2 + 1
    fields = [
        (name, "", unit, -limit, limit, -32767, 32767, "", len(values) // n_records, "")
        for name, unit, limit, values in signals
    ]
    fields.append(("EDF Annotations", "", "", -1, 1, -32768, 32767, "", size, ""))
    date = raw.info["meas_date"]
    header = (
        f"{0:<8}{'X X X X':<80}{'Startdate X X X X':<80}"
        f"{f'{date:%d.%m.%y}' if date else '01.01.85'}00.00.00"
        f"{256 * (1 + len(fields)):<8}"
        f"{'EDF+D' if pauses else 'EDF+C':<44}{n_records:<8}{1:<8}{len(fields):<4}"
    )
    for column, width in zip(zip(*fields), (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)):
        header += "".join(f"{value:<{width}}" for value in column)
    parts = [np.split(np.asarray(signal[3], "<i2"), n_records) for signal in signals]
    records = [
        b"".join(part[record].tobytes() for part in parts)
        + lists[record].encode(encoding).ljust(2 * size, b"\0")
        for record in range(n_records)
    ]
    path.write_bytes(header.encode() + b"".join(records))
    return path


def write_gdf(path, raw):
    """Write GDF 1.25 in one record of float32. The annotations must be numbers."""
    n_channels, sfreq = len(raw.ch_names), round(raw.info["sfreq"])

    def repeat(code, value):
        return struct.pack(f"<{n_channels}{code}", *[value] * n_channels)

    n_records = raw.n_times // sfreq
    content = b"GDF 1.25" + b"X X".ljust(160) + b"2005011712000000"
    content += struct.pack(
        "<q44xqIII", 256 * (1 + n_channels), n_records, 1, 1, n_channels
    )
    content += "".join(name.ljust(16) for name in raw.ch_names).encode()
    content += b" " * 80 * n_channels + b"uV".ljust(8) * n_channels
    content += (
        repeat("d", -1000) + repeat("d", 1000) + repeat("q", -1000) + repeat("q", 1000)
    )
    content += b" " * 80 * n_channels + repeat("i", sfreq) + repeat("i", 16)
    content += bytes(32 * n_channels)
    microvolts = 1e6 * raw.get_data()[:, : n_records * sfreq]
    content += np.array(np.split(microvolts, n_records, axis=1), "<f4").tobytes()
    onsets, _, names = zip(*list_annotations(raw))
    content += b"\1" + sfreq.to_bytes(3, "little") + struct.pack("<I", len(names))
    content += (np.rint(np.multiply(onsets, sfreq)) + 1).astype("<u4").tobytes()
    path.write_bytes(content + np.array(list(map(int, names)), "<u2").tobytes())
    return path


def make_xdf_stream(name, kind, sfreq, samples, timestamps, labels=None, clock_offset=0):
    """Describe a stream, whose ``samples`` have shape (n_samples, n_channels)."""
    return locals()


def make_xdf_streams(raw, has_names=True, start=1000.0):
    """Return an EEG stream and a marker stream, each on a clock of its own."""
    onsets, _, names = zip(*list_annotations(raw))
    return [
        make_xdf_stream(
            "amplifier",
            "EEG",
            raw.info["sfreq"],
            1e6 * raw.get_data().T,
            start + raw.times,
            raw.ch_names if has_names else None,
        ),
        make_xdf_stream(
            "cues",
            "Markers",
            0,
            np.array(names)[:, None],
            np.add(onsets, 50),
            None,
            start - 50,
        ),
    ]


def write_xdf(path, streams):
    def make_chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    def encode_sample(sample):
        if sample.dtype.kind != "U":
            return sample.astype("<f4").tobytes()
        texts = [text.encode() for text in sample]
        return b"".join(struct.pack("<BI", 4, len(text)) + text for text in texts)

    chunks = [b"XDF:", make_chunk(1, b"<info><version>1.0</version></info>")]
    for number, stream in enumerate(streams, 1):
        samples, timestamps = stream["samples"], stream["timestamps"]
        channels = "".join(
            f"<channel><label>{escape(label)}</label></channel>"
            for label in stream["labels"] or ()
        )
        header = (
            f"<info><name>{stream['name']}</name><type>{stream['kind']}</type>"
            f"<channel_count>{samples.shape[1]}</channel_count>"
            f"<nominal_srate>{stream['sfreq']}</nominal_srate><channel_format>"
            f"{'string' if samples.dtype.kind == 'U' else 'float32'}</channel_format>"
            f"<source_id>{stream['name']}</source_id>"
            f"<desc><channels>{channels}</channels></desc></info>"
        )
        stream_id = struct.pack("<I", number)
        chunks.append(make_chunk(2, stream_id + header.encode()))
        for time in np.arange(0, 50, 5) + (timestamps[0] if len(timestamps) else 0):
            offset = struct.pack("<dd", time, stream["clock_offset"])
            chunks.append(make_chunk(4, stream_id + offset))
    for number, stream in reversed(list(enumerate(streams, 1))):
        rows = [
            struct.pack("<Bd", 8, time) + encode_sample(sample)
            for time, sample in zip(stream["timestamps"], stream["samples"])
        ]
        for start in range(0, len(rows), 256):
            part = rows[start : start + 256]
            prefix = struct.pack("<IBI", number, 4, len(part))
            chunks.append(make_chunk(3, prefix + b"".join(part)))
    path.write_bytes(b"".join(chunks))
    return path


def write_openbci(path, raw, trigger=None, timestamps=None, newline="\n"):
    trigger = make_trigger(raw, width=1) if trigger is None else trigger
    timestamps = 1.7e9 + (raw.times if timestamps is None else timestamps)
    n_channels = len(raw.ch_names)
    columns = [
        "Sample Index",
        *(f"EXG Channel {index}" for index in range(n_channels)),
        *("Accel Channel 0", "Other", "Other", "Analog Channel 0", "Timestamp"),
        *("Marker Channel", "Timestamp (Formatted)"),
    ]
    lines = [
        "%OpenBCI Raw EXG Data",
        f"%Number of channels = {n_channels}",
        f"%Sample Rate = {raw.info['sfreq']:g} Hz",
        "%Board = OpenBCI_GUI$BoardCytonSerial",
        ", ".join(columns),
    ]
    for index, sample in enumerate(1e6 * raw.get_data().T):
        eeg = ", ".join(f"{value:.4f}" for value in sample)
        lines.append(
            f"{index % 256}.0, {eeg}, 0.02, 192.0, 0.0, 0.0, {timestamps[index]:.6f}, "
            f"{trigger[index]:.1f}, 2023-11-14 22:13:20.000"
        )
    path.write_text("\n".join(lines) + "\n", newline=newline)
    return path


def write_bci2000(path, raw, state="StimulusCode", trigger=None):
    trigger = make_trigger(raw, width=256) if trigger is None else trigger
    n_channels = len(raw.ch_names)
    gains = np.resize([0.01, 0.02], n_channels)
    body = (
        "[ State Vector Definition ]\r\n"
        f"Running 1 0 0 0\r\nStimulusBegin 1 0 0 1\r\n{state} 16 0 0 2\r\n"
        "[ Parameter Definition ]\r\n"
        f"Source int SamplingRate= {raw.info['sfreq']:g}Hz 256 1 % // rate\r\n"
        f"Source list ChannelNames= {n_channels} {' '.join(raw.ch_names)} % % %\r\n"
        f"Source floatlist SourceChGain= {n_channels} {' '.join(map(str, gains))} 1 % %"
        "\r\n\r\n"
    )
    first_line = (
        f"BCI2000V= 1.1 HeaderLen= {{:6}} SourceCh= {n_channels} StatevectorLen= 4 "
        "DataFormat= int32\r\n"
    )
    header = first_line.format(len(first_line.format(0) + body)) + body
    states = 1 + 2 * (np.arange(raw.n_times) % 300 < 9) + 4 * trigger
    frames = np.column_stack([np.rint(1e6 * raw.get_data().T / gains), states])
    path.write_bytes(header.encode() + frames.astype("<i4").tobytes())
    return path
