# Adaptation to a visuomotor rotation, in about 11 minutes. It needs no EEG. Try: labctl run rotation --mouse --no-console --participant me
name: rotation
description: Centre-out reaches. The cursor is turned by 30 degrees, and then the after-effect is measured without it.

task:
  targets: {count: 8, distance: 10 cm}
  target_radius: 1 cm
  hold_radius: 1.5 cm
  home_radius: 0.7 cm
  baseline: 0.3 s
  planning: 0.5-1 s
  go: 3 s
  feedback: 0.5 s
  score_by: movement_narj

steps:
  - calibrate: {hold: 3 s, hold_text: Rest your hand in the middle and keep it still.}
  - instructions:
      text: When the target turns green, move the white cursor to it. Then come back to the middle, which makes the ring shrink.
      duration: 8 s
  - reach: {name: baseline, trials: 32}
  - reach: {name: rotated, trials: 80, task: {rotation: 30 deg}}
  - reach: {name: aftereffect, trials: 16, task: {cursor: false}}
  - reach: {name: washout, trials: 32}
