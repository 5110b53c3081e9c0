# The demo for a person: you reach with the mouse, and the EEG and the stimulator are simulated.
name: demo
description: A short rest, a prediction, then one real and one sham block of reaching with the mouse.
rehearsal_only: true

task:
  targets: {count: 8, distance: 18 cm}
  target_radius: 2.5 cm
  home_radius: 2 cm
  baseline: 0.3 s
  planning: 0.6-1 s
  go: 4 s
  feedback: 0.6 s

stimulation:
  blinded: false
  conditions:
    real: {frequency: 70 Hz, amplitude: 1 mApp}
    sham: {frequency: 85 Hz, amplitude: 1 uApp}
  ramp: 1 s
  electrodes: {centre: C3, returns: [Cz, F3, T7, P3], diameter: 20 mm}

steps:
  - rest: {name: baseline, duration: 8 s}
  - predict: {rest: baseline, model: demo-model.json}
  - instructions:
      text: |-
        You move the white ball with the mouse.
        A yellow target means wait. When it turns green, move the ball to it.
        Then come back to the blue ball in the middle: the ring shrinks as you get nearer.
      duration: 10 s
  - calibrate: {hold: 3 s, hold_text: Keep the mouse still.}
  - reach: {duration: 25 s, stimulation: A}
  - reach: {duration: 25 s, stimulation: B}
