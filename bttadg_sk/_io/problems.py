"""Collecting the problems of many inputs, to report each one once."""

from collections.abc import Iterable

from bttadg_sk._utils.user_warnings import emit_warning

TRUNCATION_PROBLEM = "it ends early, so it may be truncated; what it has is used"

_MAX_LISTED_INPUTS = 12


class NotARecordingError(ValueError):
    """A file is intact but has no EEG to read, so it is skipped and not refused."""


class ProblemLog:
    """Groups the names of inputs by the problem that they have."""

    def __init__(self, n_inputs: int = 0) -> None:
        #: For each problem, the distinct names in order, each with an optional detail.
        self.names: dict[str, dict[str, str]] = {}
        #: The number of inputs. A problem that many have, and all, doesn't list them.
        self.n_inputs = n_inputs

    def __bool__(self) -> bool:
        return bool(self.names)

    def add_problem(self, name: object, problem: object, detail: str = "") -> None:
        text = str(problem).rstrip(".") or type(problem).__name__
        self.names.setdefault(text, {})[str(name)] = detail

    def add_problems(self, name: object, problems: Iterable[str]) -> None:
        for problem in problems:
            self.add_problem(name, problem)

    def format_lines(self) -> list[str]:
        """Return a sentence for each problem, which starts with its inputs."""
        lines = []
        for problem, names in self.names.items():
            is_universal = len(names) == self.n_inputs > _MAX_LISTED_INPUTS
            inputs = ", ".join(
                f"{name} ({detail})" if detail else name for name, detail in names.items()
            )
            if is_universal:
                inputs = f"All {len(names)} recordings"
            lines.append(f"{inputs}: {problem}.")
        return lines

    def emit_warnings(self) -> None:
        for line in self.format_lines():
            emit_warning(line)

    def raise_errors(self) -> None:
        if self:
            lines = ["These inputs can't be used:", *self.format_lines()]
            raise ValueError("\n  ".join(lines))
