# tACS at each person's own alpha frequency, during a rest. docs/designs.md lists every key.
# Your ethics approval decides the currents, the ramps and the intervals.
description: Does tACS at the individual alpha frequency leave alpha stronger than sham does?

conditions:
  alpha:
    # The peak of the first day's rest 'before'. Without 'fallback', someone who has none is not stimulated.
    frequency: &own {peak: 8-13 Hz, rest: before, channel: Pz, fallback: 10 Hz, keep: true}
    amplitude: 1 mApp
  sham: {frequency: *own, amplitude: 1 mApp, fade: true}    # up and straight down again, so that it is felt

allocation: crossover

sessions:
  - {protocol: visit, times: 2, apart: 3-14 days}           # visit1 has block A, and visit2 block B

# These two are sealed when the first session begins. The outcome is the rest after less the rest before, in dB.
outcome: {band: 8-12 Hz, channels: [P3, Pz, P4, O1, O2]}
contrasts: [alpha - sham]
