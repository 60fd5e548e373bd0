# Welds with all that was recorded of them, as `faultwise simulate --kind weld` writes them: a film of the
# cooling seam in `path`, the current in `path_current`, and the settings. docs/inputs.md explains the table.
data:
  # Only the columns named here are inputs. Never name one that is filled in after inspection.
  numbers: [power_w, speed_mm_s, gas_l_min]

# Of the part and the main camera. configs/welds.yaml explains each.
physics:
  symmetry: mirror-y
  placement: 0.02
  noise_k: 1
  drift_k: 3

# Every path_NAME column is an input without being named. Its own settings go under its NAME.
inputs:
  current:
    physics:
      gain: 0.02   # the current clamp can be off by this share
    # data:
    #   rate_hz: 1000   # if the files have no column of times
