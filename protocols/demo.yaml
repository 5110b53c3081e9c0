# A whole session in about 45 seconds. It runs only on the simulator.
name: demo
description: Calibration, a short rest, a prediction, then one real and one sham block.
rehearsal_only: true

task:                       # trials of about 3 s
  countdown: 2 s
  baseline: 0.2 s
  planning: 0.4-0.6 s
  go: 2 s
  feedback: 0.5 s
  best_narj: 2
  worst_narj: 30

stimulation:
  blinded: false            # so that you can see which block is which
  conditions:
    real: {frequency: 70 Hz, amplitude: 1 mApp}
    sham: {frequency: 85 Hz, amplitude: 1 uApp}
  ramp: 1 s
  electrodes: {centre: C3, returns: [Cz, F3, T7, P3], diameter: 20 mm}

steps:
  - calibrate: {hold: 2 s, explore: 5 s}
  - rest: {name: baseline, duration: 8 s}
  - predict: {rest: baseline, model: demo-model.json}   # trained on simulated rests
  - reach: {duration: 13 s, stimulation: A}
  - reach: {duration: 13 s, stimulation: B}
