from bttadg_sk._io.runs import Cue
from bttadg_sk.decoder.commands import Command, CommandMetrics, Trigger, score_commands


def test_trigger_fires_once_per_attempt():
    trigger = Trigger(0.5)
    levels = [-2] * 8 + [3] * 40 + [-2] * 8 + [3] * 8
    fired = [trigger.push(step / 4, [-1, level]) for step, level in enumerate(levels)]
    assert [(step // 8, k) for step, k in enumerate(fired) if k is not None] == [
        (1, 1),
        (7, 1),
    ]


def test_score_commands_applies_response_delay():
    periods = [Cue(0, "rest", 30), Cue(30, "a", 4), Cue(34, "b", 4), Cue(38, "a", 4)]
    commands = [
        Command(*pair) for pair in ((30.9, "a"), (31.5, "a"), (34.5, "b"), (36, "a"))
    ]
    assert score_commands(commands, periods, "rest") == CommandMetrics(
        1, 1, 1, 1, 0.5, (1.5,)
    )
