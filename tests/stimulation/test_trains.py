"""The guard's budget holds, whatever the runner asks for. So do its checks of a person's own frequency."""

from itertools import groupby

import pytest

from guard_room import PARTICIPANT, Room
from helpers import HEAD, NO_RAMP, OWN, THREE
from labctl.io.pipes import Beat
from labctl.stimulation import requests as say
from labctl.store import entries

TRAINS = "break: {duration: 60 s, stimulation: A, trains: {every: 4 s, length: 1 s, ramp: 0 s, pause: 2 s, count: 5}}"
PEAK = "8-13 Hz at Pz in 'before'"
AFTER_A_REST = "rest: {name: before, duration: 10 s}", "rest: {duration: 20 s, stimulation: A}"


def in_trains(folder, step=TRAINS, **more):
    return Room(folder, blocks=("break: 1 s", step), **more)


def pester(room, seconds):
    """Ask for a train fifty times a second. Return the replies, and the current at each asking."""
    replies, currents = [], []
    for _ in range(round(seconds * 50)):
        replies += room.send(say.Release(time=room.clock.now()))
        currents.append(room.world.current())
        room.clock.sleep(0.02)
        replies += room.guard.poll()
    return replies, currents


def runs(currents):
    return [(on, len(list(run)) / 50) for on, run in groupby(bool(current.size) for current in currents)]


def test_length_pause_and_count_hold_however_often_trains_are_asked_for(tmp_path):
    room = in_trains(tmp_path)
    assert room.start().seconds == 60 and room.counted() == 5
    replies, currents = pester(room, 20)
    assert [seconds for on, seconds in runs(currents) if on] == pytest.approx([1] * 5, abs=0.021)
    assert min(seconds for on, seconds in runs(currents) if not on) >= 2
    assert {reply.why for reply in replies if isinstance(reply, say.Withheld)} == {"too soon", "none left"}
    (stopped,) = room.wait(41)
    assert (stopped.cause, stopped.delivered, stopped.at_most) == ("finished", 5, 5)
    assert room.start().cause == "exhausted"


def test_a_train_of_whole_cycles_has_them_all_and_no_net_charge(tmp_path):
    room = in_trains(tmp_path, head=HEAD.replace("70 Hz", "10 Hz"))
    room.start()
    room.send(say.Release(time=room.clock.now()))
    room.wait(2)
    output = room.world.cable.device.output(room.clock.now())
    assert len(output) == 10_000 and output.sum() == pytest.approx(0, abs=1e-6)


def test_no_train_comes_unarmed_late_past_the_blocks_end_or_after_a_stop(tmp_path):
    room = in_trains(tmp_path)
    room.send(say.Prepare(step=1), say.Arm(step=1, by="operator"))
    assert room.send(say.Release(time=room.clock.now())) == []
    room.send(say.Start(step=1))
    assert room.send(say.Release(time=room.clock.now() - 0.2))[0].why == "too late"
    room.wait(59.5)
    assert not any(room.trace) and room.send(say.Release(time=room.clock.now()))[0].why == "block ending"
    room.guard.stop("stop")
    assert pester(room, 1)[0] == [] and room.counted() == 0


def test_a_train_that_is_cut_counts_and_only_the_remaining_ones_are_offered(tmp_path):
    room = in_trains(tmp_path)
    room.start()
    pester(room, 3.5)
    (stopped,) = room.guard.stop("stop")
    assert stopped.delivered == pytest.approx(1.48, abs=0.03) and not room.world.current().size
    assert stopped.at_most == 2 and room.start(elapsed=3.5).seconds == 56.5
    first_pause, *later = runs(pester(room, 15)[1])
    assert first_pause == (False, pytest.approx(2, abs=0.03)) and sum(on for on, _ in later) == 3


def test_a_silent_runner_ends_the_arming_between_trains_too(tmp_path):
    room = in_trains(tmp_path)
    room.start()
    assert [reply.cause for reply in room.wait(2, beat=False)] == ["silence"]
    assert room.send(Beat(), say.Release(time=room.clock.now())) == []


def test_a_mixed_block_has_each_condition_once_a_round_and_names_none(tmp_path):
    room = in_trains(tmp_path, TRAINS.replace("A,", "mixed,").replace("count: 5", "count: 9"), head=THREE)
    room.start()
    replies, currents = pester(room, 28)
    released = [reply for reply in replies if isinstance(reply, say.Released)]
    order = room.study.unblind("to compare").orders["P"]
    played = [round(next(run).hz) for on, run in groupby(currents, lambda current: bool(current.size)) if on]
    assert played == [{"alpha": 10, "gamma": 70, "sham": 85}[order[reply.label]] for reply in released]
    assert [sorted(played[first : first + 3]) for first in (0, 3, 6)] == [[10, 70, 85]] * 3
    assert {reply.condition for reply in released} == {None}


def test_a_driver_that_cannot_give_trains_is_refused(tmp_path):
    room = in_trains(tmp_path, head=NO_RAMP, driver="keysight33250a")
    assert "cannot give trains" in room.send(say.Prepare(step=1))[0].detail


@pytest.mark.parametrize(
    ("frequencies", "limits", "refusal"),
    [
        ({}, "1-150 Hz", "not within"),
        ({PEAK: 70.0}, "1-150 Hz", "not within"),
        ({PEAK: 10.0}, "9-150 Hz", "8 Hz, is outside the rig's limit"),
        ({PEAK: 11.0}, "1-150 Hz", "not the 10.35 Hz that was kept"),
    ],
)
def test_the_guard_checks_an_own_frequency(tmp_path, frequencies, limits, refusal):
    room = Room(tmp_path, head=OWN.replace("Pz}", "Pz, keep: true}"), blocks=AFTER_A_REST, rig=("1-150 Hz", limits))
    room.study.record(entries.Tuned(person=PARTICIPANT.key, session="earlier", peak=PEAK, hz=10.35))
    assert refusal in room.send(say.Prepare(step=1, frequencies=frequencies))[0].detail


def test_an_own_frequency_is_what_flows(tmp_path):
    room = Room(tmp_path, head=OWN, blocks=AFTER_A_REST)
    room.start(frequencies={PEAK: 10.35})
    room.wait(3)
    assert room.world.current().hz == pytest.approx(10.35, rel=1e-3)
