# Two groups, of which each has one condition. docs/designs.md lists every key.
# Your ethics approval decides the currents, the ramps and the intervals.
# To balance the groups within strata, start the study with 'labctl init --strata'.
description: Does 70 Hz tACS over the motor cortex make people reach faster?

conditions:
  real: {frequency: 70 Hz, amplitude: 1 mApp}
  sham: {frequency: 70 Hz, amplitude: 1 mApp, fade: true}   # up and straight down again, so that it is felt

allocation: parallel        # nobody can compare the two, but it takes more participants

sessions:
  - visit                   # with 'times', each day would have the same condition

# These two are sealed when the first session begins.
outcome: mean_speed_m_s
contrasts: [real - sham]
