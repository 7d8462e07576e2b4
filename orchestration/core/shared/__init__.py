"""Steps that several groups of operations take."""
