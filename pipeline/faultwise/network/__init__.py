"""The members of the ensemble, as they predict and as they are stored."""
