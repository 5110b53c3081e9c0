# Day 2 in ten minutes, for 'labctl simulate --small'.
name: day2
description: Three blocks of short trials, each between two 30 s rests. Blocks 2 and 3 are stimulated.
requires: [day1]
rehearsal_only: true

task: {countdown: 0 s, baseline: 0.2 s, planning: 0.4-0.6 s, go: 2 s, feedback: 0.3 s}   # trials of about 3 s

stimulation:
  conditions:
    real: {frequency: 70 Hz, amplitude: 1 mApp}
    sham: {frequency: 85 Hz, amplitude: 1 uApp}
  ramp: 2 s
  electrodes: {centre: C3, returns: [Cz, F3, T7, P3], diameter: 20 mm}

steps:
  - calibrate: {hold: 2 s, explore: 5 s}
  - rest: {name: baseline, duration: 30 s}
  - predict: {rest: baseline}
  - reach: {name: block1, trials: 30}
  - rest: {name: after1, duration: 30 s}
  - rest: {name: before2, duration: 30 s}
  - reach: {name: block2, duration: 150 s, stimulation: A}
  - rest: {name: after2, duration: 30 s}
  - break: 10 s
  - rest: {name: before3, duration: 30 s}
  - reach: {name: block3, duration: 150 s, stimulation: B}
  - rest: {name: after3, duration: 30 s}
  - questionnaire:
      questions:
        # The operator guesses first, before the participant's answers can sway them.
        - {id: operator_guess_a, ask: operator, text: "Was block A real or sham?", choices: [unknown, real, sham]}
        - {id: sensation_a, text: "How strong was any sensation in the second block?", choices: &strength [none, mild, strong]}
        - {id: sensation_b, text: "And in the third?", choices: *strength}
        - {id: strongest, text: "In which block was the sensation stronger?", choices: [neither, second, third]}
        - {id: participant_guess_a, text: "Was the second block real or sham?", choices: [unknown, real, sham]}
        - {id: adverse_events, ask: operator, text: "Describe any adverse event, or leave this empty."}
