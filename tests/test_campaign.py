"""A sample of the fault campaign, and proof that its judge notices a guard that is broken."""

import pytest

import campaign
from labctl.session import current
from labctl.stimulation import guard, limits, requests
from labctl.stimulation.ledger import Ledger


@pytest.mark.parametrize("seed", [*range(36), 171, 333, 418, 636])
def test_no_schedule_of_faults_breaches_a_rule(seed):
    _, struck, _, breaches = campaign.run_schedule(seed)
    assert breaches == [], struck


@pytest.mark.parametrize(
    ("fault", "sabotage", "breach"),
    [
        ("pause", (limits, "gain_of", lambda rig: 1.0), "passes the limit"),
        ("runner-frozen", (requests, "HEARTBEAT_S", 30.0), "after the runner fell silent"),
        (
            "device-hang",
            (current, "UNCONFIRMED", current.UNCONFIRMED.model_copy(update={"key": "hand"})),
            "raised no alarm",
        ),
        ("stop", (guard, "elapsed", lambda dose, **clocks: 0.5), "were counted"),
        ("stop", (Ledger, "in_block", lambda *arguments: 0.0), "were counted"),
    ],
)
def test_the_judge_notices_sabotage(monkeypatch, fault, sabotage, breach):
    monkeypatch.setattr(campaign, "FAULTS", [fault])
    monkeypatch.setattr(campaign, "DRIVERS", ["waveplayer"])
    monkeypatch.setattr(*sabotage)
    if fault == "device-hang":  # and the operator is slow to obey a mere prompt
        mend = campaign.FaultyRoom.mend
        monkeypatch.setattr(campaign.FaultyRoom, "mend", lambda room: (room.clock.sleep(3), mend(room)))
    assert any(breach in found for seed in range(8) for found in campaign.run_schedule(seed)[3])
