"""A study as each released format stored it: two sessions, one resumed, with components, a model and a dose."""

import shutil

import pytest

from helpers import ROOT, cli_json
from labctl.store.study import Study


@pytest.mark.filterwarnings("ignore:Python 3.14 will:DeprecationWarning")
@pytest.mark.parametrize("archive", sorted(ROOT.glob("tests/stored/*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_study_opens_whole(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    study = Study(tmp_path / "study")
    first, second = (study.session_folder("P1", name) for name in ("one", "two"))
    assert cli_json("replay", first, "--verify")["identical"] and cli_json("replay", second, "--verify")["identical"]
    summary = cli_json("report", second)
    (block,), (stored,) = summary["blocks"], summary["predictions"]
    assert (block["condition"], block["delivered_s"], block["reached"]) == ("real", 5, 2)
    again = cli_json("predict", second / "recording-2.xdf", "--model", second / "model.json")
    assert again["probability"] == pytest.approx(stored["probability"], rel=1e-4) == 0.000340092
    assert len(study.unmixing("P1").kept) == 3 and study.sealed.assign("P2", None).first in ("real", "sham")
    assert len(cli_json("export", study.folder, "--bids", tmp_path / "bids", "--jobs", 1)["sessions"]) == 2
