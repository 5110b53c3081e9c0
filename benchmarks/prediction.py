"""From the last sample of a five-minute, 128-channel rest to the prediction."""

import time

import mne
import numpy as np
from threadpoolctl import threadpool_limits

from common import ROOT, report
from labctl.config.simulation import Simulation
from labctl.eeg.power import log_band_power
from labctl.predictor.model import Model, predict
from labctl.predictor.rest import RestData
from labctl.streams.layouts import EegLayout
from labctl_sim.devices.base import Current
from labctl_sim.participant import Participant, generator
from labctl_sim.scalp import Scalp


def main():
    model, head = (
        Model.load(ROOT / "protocols/demo-model.json"),
        Scalp(Participant.draw(Simulation()), 128, generator(7)),
    )
    data = np.concatenate([head.read(1000, moving=False, current=Current()) for _ in range(150)])
    layout, times = (
        EegLayout(labels=head.labels, columns=range(128), scales=[1] * 128, sfreq=500),
        np.arange(150_000) / 500,
    )

    def ours():
        rest = RestData(layout, 50.0)
        rest.extend(times[:-10], data[:-10])
        start = time.perf_counter()
        rest.extend(times[-10:], data[-10:])
        result = predict(rest.features(model.features), model)
        return time.perf_counter() - start, result.probability

    def with_mne():
        raw = mne.io.RawArray(data.T * 1e-6, mne.create_info(list(head.labels), 500, "eeg"))
        start = time.perf_counter()
        raw.filter(3, None, method="iir").set_eeg_reference()
        powers = log_band_power(raw.get_data(list(model.features.channels)), 500, (90, 160), mains=(50,))
        return time.perf_counter() - start, model.probability(powers.tolist())

    with threadpool_limits(1), mne.use_log_level("error"):
        for name, method in (
            ("labctl, with its quality checks", ours),
            ("MNE: filter, reference, band power", with_mne),
        ):
            runs = [method() for _ in range(5)]
            report(
                f"rest to prediction: {name}",
                f"{1000 * np.median([run[0] for run in runs]):.0f} ms",
                f"p = {runs[0][1]:.4g}",
            )


if __name__ == "__main__":
    main()
