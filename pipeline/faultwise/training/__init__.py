"""How members are fitted."""
