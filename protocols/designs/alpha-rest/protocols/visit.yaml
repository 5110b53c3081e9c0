# Both sessions of the design beside this folder, which gives the conditions. It needs no tracker.
name: visit
description: A stimulated rest, between two rests with the eyes closed.

stimulation:
  ramp: 10 s
  electrodes: {centre: Oz, returns: [Cz], size: 5 x 7 cm}

steps:
  - rest: {name: before, duration: 3 min, eyes: closed}     # a tone sounds at its end
  - rest: {name: during, duration: 15 min, stimulation: A}
  - rest: {name: after, duration: 3 min, eyes: closed}      # it begins 25 s after the current
  - questionnaire:
      name: afterwards
      questions:
        - {id: sensation, text: "How strong was any itching, burning or flicker?", choices: [none, mild, moderate, strong]}
        - {id: participant_guess, text: "Do you think that the stimulation was real or sham?", choices: [unknown, real, sham]}
        - {id: adverse_events, ask: operator, text: "Describe any adverse event, or leave this empty."}
