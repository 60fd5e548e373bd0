"""The kinds of member that an ensemble is made of."""
