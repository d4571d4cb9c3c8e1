"""Publishing probabilities, commands and cues as LSL streams."""

from collections.abc import Sequence

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk.decoder.commands import STEP_SECONDS
from bttadg_sk.decoder.inlets import lsl


def open_marker_outlet(name: str) -> lsl.StreamOutlet:
    return lsl.StreamOutlet(lsl.StreamInfo(name, "Markers", 1, 0, "string", name))


class Publisher:
    """The LSL outlets for probabilities and commands."""

    def __init__(self, prefix: str, classes: Sequence[str]) -> None:
        self.classes = list(classes)
        name = f"{prefix}-probabilities"
        stream_info = lsl.StreamInfo(
            name, "Probabilities", len(classes), 1 / STEP_SECONDS, "float32", name
        )
        stream_info.set_channel_names(self.classes)
        # Otherwise pyxdf fits one line through the timestamps, across outages too.
        synchronization = stream_info.desc.append_child("synchronization")
        synchronization.append_child_value("can_drop_samples", "true")
        self._proba_outlet = lsl.StreamOutlet(stream_info)
        self._command_outlet = open_marker_outlet(f"{prefix}-commands")

    def publish_proba(self, proba: FloatArray, timestamp: float) -> None:
        self._proba_outlet.push_sample(proba, timestamp)

    def publish_command(self, name: str, timestamp: float) -> None:
        self._command_outlet.push_sample([name], timestamp)
