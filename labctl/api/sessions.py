"""A recorded session, as data frames and as MNE's objects. Nothing here tells a condition before unblinding."""

import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from labctl.api import AnyPath
from labctl.archive.derived import TRIAL_COLUMNS, logged_rows, trial_rows
from labctl.archive.raw import SessionRaw
from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.streams import stream_columns
from labctl.archive.summary import revealed_order, summarise
from labctl.config.roles import EEG, TRACKER
from labctl.errors import InputError, suggest
from labctl.session import events
from labctl.tasks.reach.settings import IN_A_TRIAL

_NO_ROW = -1
_TEXT_COLUMNS = "block", "stimulation", "condition", "outcome", "reason"


class Session(RecordedSession):
    """It can stand wherever its folder's path can."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Session {self.folder}>"

    def summary(self) -> dict[str, Any]:
        """Return what ``labctl report --json`` prints. It checks every sample."""
        return summarise(self)

    def trials(self, logged: str | None = None) -> pd.DataFrame:
        """Return the reaching trials, or what a lab's own task `logged` under a name.

        The columns are those of ``trials.tsv``, with `condition` once it is unblinded. `counts` marks the trials that
        an analysis uses: reached, not practice, not on a ramp, and not in an attempt that was repeated.
        """
        if logged is not None:
            tables = logged_rows(self)
            if logged not in tables:
                raise InputError(
                    f"Nothing was logged as '{logged}'. {suggest(logged, tables) if tables else ''}".strip()
                )
            return pd.DataFrame(tables[logged])
        table = pd.DataFrame(trial_rows(self), columns=TRIAL_COLUMNS)
        # A column with no value at all would otherwise hold objects.
        empty = [name for name in table if name not in _TEXT_COLUMNS and len(table) and table[name].isna().all()]
        table = table.astype(dict.fromkeys(empty, float))
        repeats = self.so_far().repeats
        last_attempt = table.attempt == [repeats[step - 1] + 1 for step in table.step]
        table["counts"] = (table.outcome == "reached") & last_attempt & ~(table.practice | table.ramp).astype(bool)
        return table

    def stream(self, name: str) -> pd.DataFrame:
        """Return the `tracker`'s markers in metres, or a further stream, after the columns `part` and `time`."""
        names = {one: None for part in self.parts for one in part.header.setup.others}
        names |= {TRACKER: None} if any(part.header.setup.tracker for part in self.parts) else {}
        by_own_name = [key for part in self.parts for key, one in part.header.setup.others.items() if one.name == name]
        if name not in names and len(set(by_own_name)) == 1:
            name = by_own_name[0]
        if name not in names:
            raise InputError(f"This session has no stream '{name}'. {suggest(name, names) if names else ''}".strip())
        blinded = revealed_order(self) is None
        parts = [part for part in self.parts if name in part.header.streams]
        if blinded and name != TRACKER and any(part.masked_spans() for part in parts):
            warnings.warn(
                "This session is blinded, so the stream's samples under stimulation are left out.", stacklevel=2
            )
        columns = ({"part": part.number} | stream_columns(part, name, blinded=blinded) for part in parts)
        return pd.concat([pd.DataFrame(own, copy=False) for own in columns], ignore_index=True)

    def to_mne(self, part: int | None = None) -> mne.io.BaseRaw:
        """Return the EEG with its montage, its events and its bad spans. A resumed session's parts are joined."""
        return _joined(list(self._raws(part).values()))

    def epochs(
        self,
        event: str,
        tmin: float = -0.2,
        tmax: float = 0.8,
        *,
        logged: str | None = None,
        raw: mne.io.BaseRaw | None = None,
        **options: Any,
    ) -> mne.Epochs:
        """Return the EEG round each onset of a scene, such as ``"go"``, with its trial as `metadata`.

        To filter or re-reference first, do that to the result of `to_mne`, and pass it as `raw`. `logged` is as in
        `trials`. The other `options`, such as `baseline` or `reject`, are those of `mne.Epochs`.
        """
        raws = self._raws(None)
        onsets, samples_before = [], 0
        for number, own in raws.items():
            times = _onset_times(self.parts[number - 1], event)
            samples = samples_before + own.grid.nearest(times)
            onsets += [(number, time, sample) for time, sample in zip(times, samples, strict=True)]
            samples_before += own.n_times
        if not onsets:
            kinds = sorted({onset.scene.kind for onset in self.messages(events.Onset)})
            raise InputError(f"No scene '{event}' was shown. {suggest(event, kinds)}")
        table = pd.DataFrame(onsets, columns=["part", "onset", "sample"]).drop_duplicates("sample", keep="last")
        recorded = _joined(list(raws.values()))
        if raw is None:
            raw = recorded
        else:
            table = _onsets_in(raw, event, table, recorded.info["sfreq"])
        samples = table["sample"].to_numpy()
        metadata = self._trials_at(table[["part", "onset"]].reset_index(drop=True), event, logged)
        found = np.column_stack([samples, np.zeros_like(samples), np.ones_like(samples)])
        options.setdefault("baseline", (None, 0) if tmin < 0 < tmax else None)
        return mne.Epochs(raw, found, {event: 1}, tmin, tmax, metadata=metadata, **options)

    def _trials_at(self, onsets: pd.DataFrame, event: str, logged: str | None) -> pd.DataFrame:
        """Put its trial beside each onset. One that has none, as when a crash cut its trial short, gets no values."""
        is_of_a_reach = event in IN_A_TRIAL
        if logged is None and not is_of_a_reach and len(own := logged_rows(self)) == 1:
            (logged,) = own
        if logged is None and not is_of_a_reach:
            return onsets
        trials = self.trials(logged)
        rows = []
        for number, own_onsets in onsets.groupby("part").onset:
            part, in_part = self.parts[number - 1], trials[trials.part == number]
            if logged is None:
                rows += _reach_at(own_onsets.to_numpy(), in_part.start, _onset_times(part, "baseline"))
            else:
                row_at = dict(
                    zip(_onset_times(part, event), _records_of(part, event, logged, in_part.index), strict=True)
                )
                rows += [row_at[onset] for onset in own_onsets]
        matched = trials.drop(columns="part").rename(columns={"onset": "logged_onset"}).reindex(rows)
        return pd.concat([onsets, matched.reset_index(drop=True)], axis=1)

    def _raws(self, only: int | None) -> dict[int, SessionRaw]:
        if only is not None and not 1 <= only <= len(self.parts):
            raise InputError(f"There is no part {only}. This session has {len(self.parts)}.")
        parts = [part for part in self.parts if only in (None, part.number) and _has_eeg(part)]
        if not parts:
            raise InputError(f"{self.folder} has no EEG.")
        if revealed_order(self) is None and any(part.masked_spans() for part in parts):
            text = "This session is blinded, so its EEG under stimulation reads as zero and is marked BAD_blinded."
            warnings.warn(text, stacklevel=3)
        with mne.use_log_level("error"):
            return {part.number: SessionRaw(self, part) for part in parts}


def open_session(path: AnyPath) -> Session:
    """Open a session by its folder, ``STUDY/sub-ID/ses-NAME``, or by any file in it."""
    return Session.open(Path(path))


def _onsets_in(raw: mne.io.BaseRaw, event: str, onsets: pd.DataFrame, recorded_rate: float) -> pd.DataFrame:
    """Return the onsets that a cropped or resampled copy still has, at its own samples.

    Its annotations went through whatever was done to it, so they show whether it is still in step with the session.
    """
    rate = raw.info["sfreq"]
    expected = onsets["sample"].to_numpy() / recorded_rate
    marked = raw.annotations.onset[raw.annotations.description == event]
    nearest = np.abs(marked[:, None] - expected).argmin(axis=1)
    if not len(marked) or np.abs(marked - expected[nearest]).max() > 2 / min(rate, recorded_rate):
        raise InputError(
            f"The '{event}' annotations of 'raw' are not this session's, or have moved. Make it from this session's "
            "to_mne(), with no 'part', and mark bad stretches rather than cut them out."
        )
    kept = np.unique(nearest, return_index=True)
    return onsets.iloc[kept[0]].assign(sample=np.round(marked[kept[1]] * rate).astype(int))


def _onset_times(part: Part, kind: str) -> list[float]:
    return [onset.time for onset in part.messages(events.Onset) if onset.scene.kind == kind]


def _reach_at(onsets: np.ndarray, starts: pd.Series, baselines: list[float]) -> list[int]:
    """Return the row of the trial that began with the last baseline up to each onset."""
    row_by_start = dict(zip(starts, starts.index, strict=True))
    begun = [-np.inf, *baselines]
    return [row_by_start.get(begun[place - 1], _NO_ROW) for place in np.searchsorted(begun, onsets, "right")]


def _records_of(part: Part, event: str, logged: str, rows: pd.Index) -> list[int]:
    """Return, for each onset, which of the `rows` of a lab's own records is its own.

    If records and onsets take turns within a step, they are paired, whichever comes first. Otherwise an onset gets the
    first record that follows it, unless the next onset does first.
    """
    steps: list[list[int]] = [[]]  # in the journal's order: a record's row, or `_NO_ROW` for an onset
    unused = iter(rows)
    for one in part.messages(events.Event):
        if isinstance(one, events.StepStarted):
            steps.append([])
        elif isinstance(one, events.Onset) and one.scene.kind == event:
            steps[-1].append(_NO_ROW)
        elif isinstance(one, events.Logged) and one.name == logged:
            steps[-1].append(next(unused))
    matched = []
    for order in filter(None, steps):
        take_turns = all((one == _NO_ROW) != (following == _NO_ROW) for one, following in pairwise(order))
        records_lead = take_turns and order[0] != _NO_ROW
        neighbours = [_NO_ROW, *order] if records_lead else [*order[1:], _NO_ROW]
        matched += [neighbour for one, neighbour in zip(order, neighbours, strict=False) if one == _NO_ROW]
    return matched


def _has_eeg(part: Part) -> bool:
    return bool(part.header.setup.eeg and part.entries and part.entries[-1].seen[EEG][0] > 1)


def _joined(raws: list[SessionRaw]) -> mne.io.BaseRaw:
    if len({(tuple(raw.ch_names), raw.info["sfreq"]) for raw in raws}) > 1:
        raise InputError("The session's parts differ in their channels or rate. Take one, with to_mne(part=1).")
    bad_in_any = list(dict.fromkeys(label for raw in raws for label in raw.info["bads"]))
    for raw in raws:
        raw.info["bads"] = bad_in_any
    return mne.concatenate_raws(raws) if len(raws) > 1 else raws[0]
