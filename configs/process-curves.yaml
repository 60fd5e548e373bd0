# One curve per cycle, started by a trigger: torque, force, pressure, welding current.
# State only what is true of yours. If a lag is itself the fault, leave trigger_jitter out.
physics:
  trigger_jitter: 0.01   # the trigger can be early or late by 1% of the recording
  gain: 0.005            # from the sensors' calibration: within 0.5%
  # redundant_channels: true   # only if any one channel may fail and the rest still show the fault

# data:
#   rate_hz: 1000        # for files without a time column
