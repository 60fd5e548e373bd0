"""From scores to probabilities, decisions and figures: functions of arrays."""
