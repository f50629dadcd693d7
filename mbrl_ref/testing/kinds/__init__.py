"""The invariants of each kind of target. They hold for every sound design."""
