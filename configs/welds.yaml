# Thermal images of a weld seam, as `faultwise simulate` writes them. Copy this file and state what is
# true of your part and camera: augmentation uses nothing else. docs/settings.md lists every setting.
physics:
  # The seam runs from left to right, and its two sides are alike. Left and right are not: the torch
  # is at one end. Others: none, mirror-x, flips, dihedral, rotation.
  symmetry: mirror-y
  # The part can lie this share of the frame off centre.
  placement: 0.02
  # From the camera's data sheet, in kelvin: pixel noise (NETD), and how far a whole frame can be off.
  noise_k: 2
  drift_k: 3

# data:
#   good: gut        # the label of good parts, unless it is good, ok, normal, healthy or pass
#   scale: 0.01      # for 16-bit files: °C = count × scale + offset
#   offset: -273.15

# decision:
#   max_escape_rate: 0.05   # at 90% confidence this takes 45 defects, and 0.01 takes 230
#   defect_rate: 0.02       # the line's share of defects, if it is not the training set's
