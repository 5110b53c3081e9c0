# A Vicon, and a stimulator that runs its own stored program. One trigger box starts it on line 8 and
# sends event codes to the amplifier on lines 1 to 5. labctl cannot stop a stored program.
name: my lab
mains: 60 Hz

tracker:
  name: ViconMarkers
  markers: ["Subject:Hand1", "Subject:Hand2", "Subject:Hand3"]
  axes: {right: x, up: z, forward: y}

stimulator:
  driver: trigger
  box: triggerbox           # or mmbt-s, or biosemi
  port: COM4
  start_line: 8

marker_box:
  box: triggerbox
  port: COM4

# No protocol can raise these. Take them from your ethics approval.
limits:
  amplitude: 1.1 mApp       # the stored program's measured current must not pass this
  current_density: 0.2 mApeak/cm2
  frequency: 40-100 Hz
  block_duration: 15 min
  daily_duration: 30 min
