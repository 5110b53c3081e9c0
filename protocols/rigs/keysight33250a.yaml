# An actiCHamp, a Qualisys, and a neuroConn stimulator whose REMOTE input is driven by a Keysight 33250A.
# This generator cannot ramp or go below 2 mVpp, so its protocols need:
#
#   stimulation:
#     conditions:
#       real: {frequency: 70 Hz, amplitude: 1 mApp}
#       sham: none
#     ramp: 0 s
name: my lab
mains: 50 Hz

eeg:
  type: EEG                 # an actiCHamp's stream name holds its serial number

tracker:
  name: Qualisys
  markers: [hand1, hand2, hand3]
  axes: {right: x, up: z, forward: y}

stimulator:
  driver: keysight33250a
  port: COM1                # over a null-modem cable, with RS-232 selected on the generator's panel

# No protocol can raise these. Take them from your ethics approval.
limits:
  amplitude: 1 mApp
  current_density: 0.2 mApeak/cm2
  frequency: 40-100 Hz
  block_duration: 15 min
  daily_duration: 30 min
