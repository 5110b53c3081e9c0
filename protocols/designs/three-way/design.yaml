# Two frequencies and a sham, all in one session. docs/designs.md lists every key.
# Your ethics approval decides the currents, the ramps and the intervals.
description: Does 10 Hz or 70 Hz tACS over the motor cortex change how fast people reach?

conditions:                 # any number, under any names
  alpha: {frequency: 10 Hz, amplitude: 1 mApp}
  gamma: {frequency: 70 Hz, amplitude: 1 mApp}
  sham: {frequency: 70 Hz, amplitude: 1 mApp, fade: true}   # up and straight down again, so that it is felt

allocation: crossover       # each six participants have all six orders

sessions:
  - visit                   # protocols/visit.yaml, with blocks A, B and C

# These two are sealed when the first session begins.
outcome: mean_speed_m_s
contrasts: [alpha - sham, gamma - sham]
