from collections import Counter
from itertools import pairwise

import pytest

from labctl.stimulation.allocation import Sealed
from labctl.stimulation.sequences import Scheme, mixed_labels, williams

THREE = Scheme(conditions=("alpha", "gamma", "sham"))


@pytest.mark.parametrize("size", range(2, 9))
def test_each_condition_is_in_each_period_and_after_each_other_equally_often(size):
    rows = williams(size)
    in_period = Counter(cell for row in rows for cell in enumerate(row))
    follows = Counter(pair for row in rows for pair in pairwise(row))
    assert (len(in_period), len(set(in_period.values()))) == (size**2, 1)
    assert (len(follows), len(set(follows.values()))) == (size * (size - 1), 1)


@pytest.mark.parametrize(
    ("scheme", "greatest_lead"),
    [(THREE, 1), (THREE.model_copy(update={"allocation": "parallel"}), 2), (Scheme(conditions=("a", "b")), 2)],
)
def test_no_sequence_gets_far_ahead_of_another(scheme, greatest_lead):
    counts, leads = Counter(dict.fromkeys(scheme.sequences(), 0)), set()
    for place in range(120):
        counts[scheme.sequence_at(place, b"secret")] += 1
        leads.add(max(counts.values()) - min(counts.values()))
    assert max(leads) == greatest_lead and 0 in leads


def test_a_secret_gives_the_same_allocation_in_every_release():
    assert ["".join(name[0] for name in THREE.sequence_at(place, b"secret")) for place in range(7)] == [
        "gas",
        "sga",
        "sag",
        "gsa",
        "ags",
        "asg",
        "ags",
    ]
    assert mixed_labels(3, 10, b"secret") == "CABACBBCAB"


def test_each_stratum_and_the_open_label_list_have_orders_of_their_own(tmp_path):
    (sealed := Sealed(tmp_path / "sealed")).draw(["young", "old"])
    lists = [("blinded", "young"), ("blinded", "old"), ("blinded", None), ("open", "young")]
    assert len({str([sealed.order(*which, place, THREE) for place in range(24)]) for which in lists}) == 4
