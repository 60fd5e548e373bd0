# Vibration, sound or current of a machine that runs steadily. State only what is true of yours.
physics:
  steady: true       # a recording could have begun at any moment
  gain: 0.05         # from the sensor's data sheet: its sensitivity is within 5%
  speed: 0.01        # the shaft's speed varies by 1% between recordings
  # response_db: 3   # remounting the sensor can weaken a band by 3 dB
  # sign_symmetric: true   # only if the sensor may be mounted either way up

# data:
#   rate_hz: 12000   # for files that state no rate
#   good: none       # if every class is a fault
