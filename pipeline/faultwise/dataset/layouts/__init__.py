"""The ways in which people and their tools lay out labelled parts, one module each."""
