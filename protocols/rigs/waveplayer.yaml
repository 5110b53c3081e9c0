# What is in the room. This example: a BrainAmp, a PhaseSpace, and a neuroConn stimulator whose
# REMOTE input is driven by a Bpod WavePlayer. docs/rigs.md lists every key.
name: my lab
mains: 50 Hz

eeg:
  name: BrainAmpSeries      # the LSL stream's name
  # exclude: [C3, Cz, F3, T7, P3]   # places that stimulation electrodes take up
  # reference: FCz          # for the BIDS export; also maker, model, ground, highpass, lowpass, notch

tracker:
  name: PhaseSpace
  # markers: [Marker0, Marker1, Marker2]   # needed if the stream has more than three
  axes: {right: x, up: y, forward: -z}

display:
  screen: 1
  refresh_rate: 60 Hz

stimulator:
  driver: waveplayer
  port: COM3
  channel: 1
  expected_gain: 2 mA/V     # less with an attenuator, which is advised

# monitor: AUX1            # the amplifier's input that has the stimulator's signal output; see docs/monitor.md

# No protocol can raise these. Take them from your ethics approval.
limits:
  amplitude: 1 mApp
  current_density: 0.2 mApeak/cm2
  frequency: 40-100 Hz
  block_duration: 15 min
  daily_duration: 30 min

# This rig does not stimulate until 'labctl calibrate' has added a calibration.
