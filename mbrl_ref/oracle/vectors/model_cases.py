"""The cases of the two learned models."""

from mbrl_ref.oracle.vectors.case import Case, end, go

# fmt: off
COUNTS = (
    Case("terminal-step", "A1.3", "terminal-dropped",
         "An episode's last step is counted like any other.", [end(0, 0, 1, 1)]),
    Case("state-0", "A1.3", "state-0-means-unseen",
         "State 0 is a successor like any other.", [go(1, 0, 1, 0)]),
    Case("successor-300", "A1.3", "successors-wrap-at-256",
         "A state's number need not fit in 8 bits.", [go(0, 0, 1, 300)], {"n_states": 301}),
    Case("mean-reward", "A1.4", "last-reward-kept",
         "The reward is the mean of all those seen, which may be negative or fractional.",
         [end(0, 0, 1.5, 1), end(0, 0, -4, 1), end(0, 0, 0.25, 1)]),
    Case("frequencies", "A1.5", "one-probability-refreshed",
         "Each observation changes the probability of every successor of its pair.",
         [end(0, 0, 0, 1), end(0, 0, 0, 2), end(0, 0, 0, 1), end(0, 0, 0, 1)]),
    Case("reward-by-successor", "A1.6", "reward-sum-over-pair-count",
         "Each successor has its own reward, divided by its own count.",
         [end(0, 0, 4, 1), end(0, 0, 4, 2), end(0, 0, 1, 2)]),
    Case("reverse", "A1.7", "reverse-from-forward-probabilities",
         "The reverse model weighs each predecessor by how often it led there.",
         [end(0, 0, 0, 2), end(0, 0, 0, 2), end(1, 1, 0, 2), end(1, 1, 0, 3)]),
    Case("reverse-arrivals", "A1.7", "reverse-counts-episode-starts",
         "Starting an episode in a state is not an arrival there.", [go(0, 0, 0, 1), go(1, 0, 0, 0)]),
)

LAST_OUTCOME = (
    Case("overwrite", "DQ.e", "old-reverse-edge-kept",
         "A new outcome replaces the pair's old one, in the reverse model too.",
         [end(0, 0, 1, 1), end(0, 0, 2, 2)]),
    Case("last-reward", "DQ.e", "rewards-stored-as-integers",
         "The reward is the last one seen, and each predecessor counts once however often it was taken.",
         [end(0, 0, 1.5, 2), end(0, 0, -0.25, 2), end(0, 1, 0, 2)]),
)
