"""The checks of a whole program, from the steps and the writes to Q that were observed while it ran."""
