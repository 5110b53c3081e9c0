# Both sessions of the design beside this folder, which gives the conditions. On the second day, A becomes B.
name: visit
description: A block of reaching as the baseline, and then a stimulated one.

stimulation:
  ramp: 10 s
  electrodes: {centre: C3, returns: [Cz, F3, T7, P3], diameter: 20 mm}

steps:
  - calibrate
  - rest: {name: baseline, duration: 3 min}     # for 'labctl train'
  - practice: 10
  - reach: {name: before, trials: 50}           # the analysis allows for this block
  - break: 2 min
  - reach: {name: during, duration: 15 min, stimulation: A}
  - questionnaire:
      name: afterwards
      questions:
        - {id: sensation, text: "How strong was any itching, burning or flicker?", choices: [none, mild, moderate, strong]}
        - {id: participant_guess, text: "Do you think that the stimulation was real or sham?", choices: [unknown, real, sham]}
        - {id: adverse_events, ask: operator, text: "Describe any adverse event, or leave this empty."}
