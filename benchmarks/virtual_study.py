"""The protocols, the rig and the study codes that the virtual lab runs."""

BLOCK_S, DAILY_S, METER_S = 12.0, 40.0, 0.02
CODES = {str(10000 + number): ("real", "sham")[number % 2] for number in range(40)}
PROTOCOL = """\
name: {name}
task: {{baseline: 0.2 s, planning: 0.4 s, go: 2 s, feedback: 0.3 s}}
stimulation:
  conditions: {{real: {{frequency: 70 Hz, amplitude: 1 mApp{phase}}}, sham: {sham}}}{rhythm}
  ramp: {ramp} s
  blinded: {blinded}
  electrodes: {{centre: C3, returns: [Cz], diameter: 20 mm}}
steps:
  - {opening}
  - {blocks[0]}
  - {blocks[1]}
"""
TRAIN_S, PAUSE_S, TRAINS = 1.5, 1.0, 4
_TRAINS = f"length: {TRAIN_S} s, ramp: 0.25 s, pause: {PAUSE_S} s, count: {TRAINS}"
FORMS = {
    "reach": ("reach: {duration: 12 s, stimulation: A}", "reach: {duration: 12 s, stimulation: B}"),
    "rest": ("rest: {duration: 12 s, stimulation: A}", "break: {duration: 12 s, stimulation: B}"),
    "trains": (
        f"rest: {{duration: 12 s, stimulation: A, trains: {{every: 2.6 s, {_TRAINS}}}}}",
        f"reach: {{duration: 12 s, stimulation: B, trains: {{at: go, {_TRAINS}}}}}",
    ),
    "mixed": (
        f"reach: {{duration: 12 s, stimulation: mixed, trains: {{at: planning, {_TRAINS}}}}}",
        f"break: {{duration: 12 s, stimulation: mixed, trains: {{every: 2.6 s, {_TRAINS}}}}}",
    ),
    "monitored": ("rest: {duration: 12 s, stimulation: A}", "break: {duration: 12 s, stimulation: B}"),
    "locked": (
        f"break: {{duration: 12 s, stimulation: A, trains: {{locked: true, {_TRAINS}}}}}",
        f"break: {{duration: 12 s, stimulation: B, trains: {{locked: true, {_TRAINS}}}}}",
    ),
}
"""The two stimulated steps of a session. The last two forms have a monitor."""
FITTING_S = 30
UNLOCKED = {"phase": "", "rhythm": "", "opening": "calibrate: {hold: 1 s, explore: 4.5 s}"}
LOCKED = {
    "phase": ", phase: 0 deg",
    "rhythm": "\n  rhythm: {band: 8-13 Hz, channel: Pz, rest: before, power: 30-100 %}",
    "opening": f"rest: {{name: before, duration: {FITTING_S} s, eyes: closed}}",
}
RIG = """\
mains: 50 Hz
stimulator: {{driver: {driver}{keys}}}
limits:
  amplitude: 1 mApp
  current_density: 0.5 mApeak/cm2
  frequency: 1-150 Hz
  block_duration: 12 s
  daily_duration: {daily} s
"""
