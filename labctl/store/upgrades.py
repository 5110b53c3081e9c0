"""Turn the JSON of a journal's earlier formats into today's, as it is read. The files are never rewritten.

To rename or remove a stored field, raise `journal.FORMAT` and add a step here.
"""

from typing import Any

Json = dict[str, Any]

_KINDS_OF_FORMAT_1 = frozenset(
    """
    Alarm AlarmCleared Answered Arm ClockOffset Confirm ConfirmStart Countdown CurrentOff CurrentOn DisplayLost Flip
    Frames Gamma Halt HomeFound Logged Look Masked Measured Onset Operator Predicted Prepare Prepared Prompt
    PromptClosed Remark RestEnded SessionEnded SessionStarted Show Start Started StepEnded StepStarted Stopped Tick
    TrialEnded WorkspaceFound Notice
    """.split()  # noqa: SIM905
)


def header(data: Json, written_in: int, *, session: str | None) -> Json:
    if written_in == 1:
        data |= {
            "session": session,
            "person": data["participant"],
            "study": "",
            "engine": 1,
            "definitions": {"trial": 1, "rest": 1, "prediction": 1},
        }
    return data | {"format": 5}  # formats 3 to 5 only added fields, which have defaults


def message(data: Json, written_in: int) -> Json:
    kind = data["kind"]
    if written_in == 1:
        if kind in ("Stopped", "CurrentOff"):  # one figure stood for both
            return data | {"at_most": data["delivered"]}
        if kind == "Remark" and data["text"].startswith("The guard "):
            return {"kind": "GuardLost", "how": "froze" if "froze" in data["text"] else "died"}
        if kind not in _KINDS_OF_FORMAT_1:  # a lab's own event, which was stored under its class's name
            values = {key: value for key, value in data.items() if key not in ("kind", "time")}
            return {"kind": "Logged", "time": data["time"], "name": kind, "values": values}
    if written_in < 3 and kind == "Notice" and data["topic"] in ("gap", "clock"):  # only its text named the stream
        return data | {"stream": "eeg" if data["text"].startswith("The EEG") else "tracker"}
    return data
