"""A rest that is too long for memory gives what it would give in memory."""

import numpy as np
import pytest

from labctl.io import spool
from labctl.predictor import decompose
from labctl.predictor.offline import read_rest
from labctl.predictor.spec import FeatureSpec
from labctl.streams.recordings import open_eeg


@pytest.fixture
def recording(public):
    return open_eeg(public / "eeg/eegmat/Subject00_1.edf")


def test_features_from_the_disk_are_the_same(recording, monkeypatch):
    spec = FeatureSpec(band=(12, 25), channels=("C3", "Pz"))
    in_memory = read_rest(recording, stop=60.4).features(spec)
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 100_000)
    assert read_rest(recording, stop=60.4).features(spec) == in_memory and not in_memory.problems


def test_segments_are_filtered_as_the_whole_and_give_its_components(recording, monkeypatch):
    rest = read_rest(recording, stop=120.4)

    def segments():
        (found := decompose._Segments()).add_rest(rest.screen(), ())
        return list(found)

    whole, of_whole = segments(), decompose.decompose([rest])
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 100_000)
    monkeypatch.setattr(decompose, "_SEGMENT_VALUES", 1)
    cut, of_cut = segments(), decompose.decompose([rest])
    assert len(cut) > len(whole) + 3
    np.testing.assert_allclose(np.hstack(cut), np.hstack(whole), atol=1e-4)
    one, other = (each.mixing / np.linalg.norm(each.mixing, axis=0) for each in (of_whole, of_cut))
    assert np.abs(one.T @ other).max(axis=1)[:8].min() > 0.99
