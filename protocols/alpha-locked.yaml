# Trains of tACS that begin at a chosen phase of the person's alpha rhythm. docs/locking.md explains each key.
# It needs a rig with a monitor and a self-test, and no tracker. Your ethics approval decides the currents.
name: alphalocked
description: Alpha trains in phase, in antiphase, at a random phase and sham, each during a rest with closed eyes.

stimulation:
  conditions:
    in-phase:
      frequency: &own {peak: 8-13 Hz, rest: before, channel: Pz, fallback: 10 Hz}
      amplitude: 1 mApp
      phase: 0 deg
    antiphase: {frequency: *own, amplitude: 1 mApp, phase: 180 deg}
    random: {frequency: *own, amplitude: 1 mApp, phase: random}
    sham: none
  rhythm:
    band: 8-13 Hz
    channel: Pz
    rest: before          # the estimator is fitted on it
    power: 80-100 %       # the phase of strong alpha can be forecast best
    recovery: 0.3 s       # after each train, for the amplifier
  ramp: 0 s               # each train is whole cycles, from one zero crossing to another
  electrodes: {centre: Oz, returns: [Cz], size: 5 x 7 cm}

steps:
  - rest: {name: before, duration: 60 s, eyes: closed}
  - rest: {duration: 90 s, eyes: closed, stimulation: A, trains: &trains {locked: true, length: 0.5 s, pause: 0.5 s}}
  - rest: {duration: 90 s, eyes: closed, stimulation: B, trains: *trains}
  - rest: {duration: 90 s, eyes: closed, stimulation: C, trains: *trains}
  - rest: {duration: 90 s, eyes: closed, stimulation: D, trains: *trains}
  - questionnaire:
      name: afterwards
      questions:
        - {id: sensation, text: "How strong was any itching, burning or flicker?", choices: [none, mild, moderate, strong]}
        - {id: adverse_events, ask: operator, text: "Describe any adverse event, or leave this empty."}
