# Day 1 in six minutes, for 'labctl simulate --small'.
name: day1
description: Three blocks of 30 short trials, with a 30 s rest before and after each.
rehearsal_only: true

task: {countdown: 0 s, baseline: 0.2 s, planning: 0.4-0.6 s, go: 2 s, feedback: 0.3 s}   # trials of about 3 s

steps:
  - questionnaire:
      questions:
        - {id: sex, text: "What is your sex?", choices: [female, male, other]}
  - calibrate: {hold: 2 s, explore: 5 s}
  - rest: {name: rest1, duration: 30 s}
  - reach: {name: block1, trials: 30}
  - rest: {name: rest2, duration: 30 s}
  - reach: {name: block2, trials: 30}
  - rest: {name: rest3, duration: 30 s}
  - reach: {name: block3, trials: 30}
  - rest: {name: rest4, duration: 30 s}
