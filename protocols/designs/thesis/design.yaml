# The study in Mastakouri (2020), chapter 6. docs/designs.md lists every key.
description: Does 70 Hz tACS over the motor cortex make people reach faster, and whom?

allocation: crossover       # of the conditions in protocols/day2.yaml

sessions:
  - day1                    # without stimulation
  - day2                    # with blocks A and B

# These two are sealed when the first session begins.
outcome: mean_speed_m_s
contrasts: [real - sham]
