# Day 1 of the study in Mastakouri (2020), chapter 6: reaching and rests, without stimulation.
# The trial's times and distances are labctl's defaults. docs/protocols.md lists them all.
name: day1
description: Three blocks of 50 trials, with a five-minute rest before and after each.

steps:
  - questionnaire:
      name: screening       # a start: take the questions from your ethics approval
      questions:
        - {id: epilepsy, text: "Have you ever had epilepsy or a seizure?", choices: &yes_no [no, yes], end_if: [yes]}
        - {id: implant, text: "Do you have metal in your head, or an electronic implant?", choices: *yes_no, end_if: [yes]}
        - {id: skin, text: "Is the skin of your scalp broken or inflamed?", choices: *yes_no, end_if: [yes]}
        - {id: sex, text: "What is your sex?", choices: [female, male, other]}
  - calibrate
  - rest: {name: rest1, duration: 5 min, open_text: "Whenever you see a cross, look at it, relax and keep still."}
  - reach: {name: block1, trials: 50}
  - rest: {name: rest2, duration: 5 min}
  - reach: {name: block2, trials: 50}
  - rest: {name: rest3, duration: 5 min}
  - reach: {name: block3, trials: 50}
  - rest: {name: rest4, duration: 5 min}
