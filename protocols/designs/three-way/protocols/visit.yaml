# The session of the design beside this folder, which gives the conditions.
name: visit
description: Three stimulated blocks of reaching, with breaks for any after-effect to fade.

stimulation:
  ramp: 10 s
  electrodes: {centre: C3, returns: [Cz, F3, T7, P3], diameter: 20 mm}

steps:
  - calibrate
  - rest: {name: baseline, duration: 3 min}     # for 'labctl train'
  - practice: 10
  - reach: {name: block1, duration: 10 min, stimulation: A}
  - break: 15 min
  - reach: {name: block2, duration: 10 min, stimulation: B}
  - break: 15 min
  - reach: {name: block3, duration: 10 min, stimulation: C}
  - questionnaire:
      name: afterwards
      questions:
        - {id: sensation_a, text: "How strong was any itching, burning or flicker in the first block?",
           choices: &strength [none, mild, moderate, strong]}
        - {id: sensation_b, text: "And in the second?", choices: *strength}
        - {id: sensation_c, text: "And in the third?", choices: *strength}
        - {id: strongest, text: "In which block was the sensation strongest?", choices: [none, first, second, third]}
        - {id: adverse_events, ask: operator, text: "Describe any adverse event, or leave this empty."}
