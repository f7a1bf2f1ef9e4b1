import json

import pytest

from plmlab.runner.progress import Display, Tracker


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "events"
    states = {"old": "cached", "a": "to run", "b": "to run"}
    runs = [{"name": name, "state": state, "settings": ""} for name, state in states.items()]
    path.write_text(line("plan", runs=runs, downloads=[]))
    return path


def line(kind, **fields):
    return json.dumps({"kind": kind, **fields}) + "\n"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_time_left_ignores_cached_runs_and_resumed_steps(events):
    tracker = Tracker(events)
    append(events, line("start", run="a") + line("progress", run="a", step=50, steps=100))
    tracker.read(now=0)
    assert tracker.seconds_left(now=0) is None

    append(events, line("progress", run="a", step=75, steps=100))
    tracker.read(now=60)
    # 25 steps a minute, with 25 of a and 100 of b to go.
    assert tracker.status(now=60) == "0/2 runs done, about 5 min 0 s left, a, step 75/100"


def test_a_half_written_event_waits_for_its_end(events):
    tracker = Tracker(events)
    finish = line("finish", run="a")
    append(events, finish[:9])
    tracker.read(now=0)
    assert tracker.finished == 0
    append(events, finish[9:])
    tracker.read(now=1)
    assert (tracker.finished, tracker.share) == (1, 0.5)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_on_a_terminal_and_plain_lines_elsewhere(events, terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("plmlab.runner.progress.PLAIN_LINE_SECONDS", 0)
    append(events, line("finish", run="a"))
    with Display("[1/1] 01_a", 9, Tracker(events), set()) as display:
        display.update(cell=4)
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert "1/2 runs done" in stderr
    assert ("\x1b[" in stderr) == terminal
