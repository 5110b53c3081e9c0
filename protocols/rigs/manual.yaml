# An OptiTrack, and any stimulator, worked by hand. labctl gives the study code, keeps the time and the
# dose, and asks the operator to confirm start and end.
name: my lab
mains: 50 Hz

tracker:
  markers: [hand]           # one rigid body

stimulator:
  driver: manual

# No protocol can raise these. Take them from your ethics approval.
limits:
  amplitude: 1.1 mApp       # the stored program's measured current must not pass this
  current_density: 0.2 mApeak/cm2
  frequency: 40-100 Hz
  block_duration: 15 min
  daily_duration: 30 min
