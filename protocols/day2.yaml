# Day 2 of the study in Mastakouri (2020), chapter 6: a crossover of real and sham 70 Hz tACS.
# The thesis names no ramp and no limits. Your ethics approval decides those, and all else here.
name: day2
description: Three blocks of 15 minutes, each between two rests. Blocks 2 and 3 are stimulated.
requires: [day1]            # the participant must have completed it

stimulation:
  conditions:
    real: {frequency: 70 Hz, amplitude: 1 mApp}    # 1 mApp is 0.5 mA peak
    sham: {frequency: 85 Hz, amplitude: 1 uApp}
  ramp: 10 s                # up and down, inside each block's 15 minutes
  electrodes: {centre: C3, returns: [Cz, F3, T7, P3], diameter: 20 mm}

steps:
  - calibrate
  - rest: {name: baseline, duration: 5 min, open_text: "Whenever you see a cross, look at it, relax and keep still."}
  # With no model, the features (90-160 Hz at CCP3h, CCP4h and Pz) are stored and nothing is predicted.
  # Once you have trained one, add 'model: predictor.json'.
  - predict: {rest: baseline, policy: observe}
  - reach: {name: block1, duration: 15 min}
  - rest: {name: after1, duration: 5 min}
  - rest: {name: before2, duration: 5 min}
  - reach: {name: block2, duration: 15 min, stimulation: A}   # A and B: real and sham, in the allocated order
  - rest: {name: after2, duration: 5 min}
  - break: 20 min
  - rest: {name: before3, duration: 5 min}
  - reach: {name: block3, duration: 15 min, stimulation: B}
  - rest: {name: after3, duration: 5 min}
  - questionnaire:
      name: sensations
      questions:
        # The operator guesses first, before the participant's answers can sway them.
        - {id: operator_guess_a, ask: operator, text: "Was block A real or sham?", choices: &guess [unknown, real, sham]}
        - {id: sensation_a, text: "How strong was any itching, burning or flicker in the second block?",
           choices: &strength [none, mild, moderate, strong]}
        - {id: sensation_b, text: "And in the third block?", choices: *strength}
        - {id: strongest, text: "In which block was the sensation stronger?", choices: [neither, second, third]}
        - {id: participant_guess_a, text: "Was the stimulation in the second block real or sham?",
           choices: *guess}
        - {id: adverse_events, ask: operator, text: "Describe any adverse event, or leave this empty."}
