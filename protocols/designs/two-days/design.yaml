# Real and sham on two days, a week apart. docs/designs.md lists every key.
# Your ethics approval decides the currents, the ramps and the intervals.
description: Does 70 Hz tACS over the motor cortex make people reach faster?

conditions:
  real: {frequency: 70 Hz, amplitude: 1 mApp}
  sham: {frequency: 70 Hz, amplitude: 1 mApp, fade: true}   # up and straight down again, so that it is felt

allocation: crossover       # half have real first

sessions:
  # 'labctl run visit' runs visit1 with block A, and the next time visit2 with block B.
  # Too early is refused, and too late is logged. 'labctl status' says who is due.
  - {protocol: visit, times: 2, apart: 5-9 days}

# These two are sealed when the first session begins.
outcome: mean_speed_m_s
contrasts: [real - sham]
