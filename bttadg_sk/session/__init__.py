"""A whole experiment in the browser: signal check, cues, feedback and results."""
