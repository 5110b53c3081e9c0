# Day 1 of the study in Mastakouri (2020), chapter 6: reaching and rests, without stimulation.
# The trial's times and distances are labctl's defaults. docs/protocols.md lists them all.
name: day1
description: Three blocks of 50 trials, with a five-minute rest before and after each.

steps:
  - calibrate
  - rest: {name: rest1, duration: 5 min}
  - reach: {name: block1, trials: 50}
  - rest: {name: rest2, duration: 5 min}
  - reach: {name: block2, trials: 50}
  - rest: {name: rest3, duration: 5 min}
  - reach: {name: block3, trials: 50}
  - rest: {name: rest4, duration: 5 min}
