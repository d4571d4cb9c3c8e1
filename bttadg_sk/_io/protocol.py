"""What ``bttadg session`` stores in a recording, so that reading it needs no option."""

import json
from dataclasses import asdict, dataclass

_PREFIX = "bttadg session "


@dataclass(frozen=True)
class Protocol:
    """The design of a run. Each marker with the name of a class is one trial's cue."""

    classes: list[str]
    #: The time from a cue to the end of its imagery.
    task_seconds: float
    seed: int
    #: The local date on which the session began, which its runs share after midnight.
    date: str
    is_simulated: bool


def format_protocol(protocol: Protocol) -> str:
    """Return the text for the ``description`` of the recording's info."""
    return _PREFIX + json.dumps(asdict(protocol))


def parse_protocol(description: str | None) -> Protocol | None:
    """Reverse `format_protocol`; return None for any other description."""
    if not description or not description.startswith(_PREFIX):
        return None
    try:
        # MNE appends to the description, as when it anonymizes.
        fields, _ = json.JSONDecoder().raw_decode(description.removeprefix(_PREFIX))
        return Protocol(**fields)
    except ValueError, TypeError:
        return None
