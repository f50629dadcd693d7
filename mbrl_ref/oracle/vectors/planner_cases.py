"""The cases of Q-planning and MCTS, which plan on a given MDP."""

from mbrl_ref.oracle.vectors.case import Case, mdp, plan, reading, search

DETOUR = mdp(
    (0, 0, 1, 1, -1, False), (0, 1, 0.75, 2, 0, True), (0, 1, 0.25, 1, 4, False), (1, 1, 1, 2, -2, True)
)
LOOPS = mdp((0, 0, 1, 1, 1, False), (1, 0, 1, 0, 2, True), (1, 1, 1, 1, -1, False))
ARMS = mdp((0, 0, 1, 1, 1, True), (0, 1, 1, 1, 0.25, True))
CHAIN = mdp((0, 0, 1, 1, 1, False), (1, 0, 1, 2, 2, False), (2, 0, 1, 3, 4, True))
COIN = mdp((0, 0, 1, 1, 0.6, True), (0, 1, 0.75, 1, 0, True), (0, 1, 0.25, 2, 1, True))
TWO_ROOMS = mdp(
    (0, 0, 0.5, 1, 0, False),
    (0, 0, 0.5, 2, 1, False),
    (1, 0, 1, 3, 2, True),
    (1, 1, 1, 3, -1, True),
    (2, 0, 1, 3, 4, True),
    (2, 1, 1, 3, 0, True),
)
GREEDY = {"tree_policy": "epsilon-greedy"}

# fmt: off
Q_PLANNING = (
    Case("two-calls", "QP.0", "table-reset-on-each-call", "Each call makes its updates on the same table.",
         [plan(2, 1, 1, 0, 0), plan(0), plan(3, 1, 1, 0, 1, 1, 0, 0)], {"alpha": 0.25, "gamma": 0.75}),
    Case("any-pair", "QP.1", "only-greedy-action-planned",
         "A state that has actions is drawn uniformly, then one of its available actions.",
         [plan(1, 0, 0), plan(1, 0, 0), plan(1, 1, 1)]),
    Case("fresh-outcomes", "QP.2", "first-outcome-kept",
         "Each update draws its outcome anew, by its probability.",
         [plan(1, 0, 1, 1), plan(1, 0, 1, 2)]),
    Case("available-actions", "QP.3", "max-over-unavailable-actions",
         "An unavailable action keeps its initial value, and counts in no max.",
         [plan(1, 1, 1), plan(1, 0, 0)]),
    Case("initial-q", "QP.3", "terminal-bootstraps",
         "A terminal outcome's target is its reward alone, whatever its next state is worth.",
         [plan(1, 1, 0), plan(1, 0, 0)], {"mdp": LOOPS, "q": [[3, 0], [1, 2]]}),
)

MCTS = (
    Case("untried-first", "MC.1a", "first-action-repeated", "Two simulations try two actions once each.",
         [search(1, 0)], {"simulations": 2}),
    Case("uct", "MC.1a", "no-exploration", "UCT goes back to the worse action when its bonus has grown.",
         [search(0, 1)], {"simulations": 6}),
    Case("fresh-outcomes", "MC.1b", "first-outcome-kept",
         "Every pass draws its outcome anew, by its probability.",
         [search(1, 2, 0, 1)], {"mdp": COIN, "simulations": 4}),
    Case("child-by-outcome", "MC.2a", "outcomes-share-a-node",
         "Each outcome has a node of its own, and a simulation adds one node at most.",
         [search(0, 1, 1, 2, 0, 1, 0, 2, 1)], {"mdp": TWO_ROOMS, "simulations": 4, "gamma": 0.5}),
    Case("rollout", "MC.3", "no-rollout", "The rollout earns what lies beyond the new node.",
         [search(0, 0)], {"mdp": mdp((0, 0, 1, 1, 0, False), (1, 0, 1, 2, 1, True))}),
    Case("horizon", "MC.3", "horizon-one-over", "The horizon spans the tree and the rollout.",
         [search(0, 0, 0)], {"mdp": mdp((0, 0, 1, 0, 1, False)), "simulations": 3, "horizon": 2}),
    Case("rollout-discount", "MC.3b", "rollout-undiscounted", "The rollout's rewards are discounted.",
         [search(0, 0, 0)], {"mdp": CHAIN, "gamma": 0.5}),
    Case("edge-returns", "MC.4a", "whole-return-on-every-edge",
         "An edge holds the return from that edge on: 3, 4 and 4 along a chain that pays 1, 2 and 4.",
         [search(0, 0, 0, 0, 0, 0)], {"mdp": CHAIN, "simulations": 3, "gamma": 0.5}),
    Case("mean-return", "MC.4b", "last-return-kept", "An edge's value is the mean of its returns.",
         [search(0, 2, 0, 1, 1)], {"mdp": TWO_ROOMS, "simulations": 2}),
    *(reading("root_simulation", value, "MC.0", [search(0, 0, 0, 0, 0)], mdp=CHAIN, simulations=2)
      for value in (False, True)),
    reading("tree_policy", "uct", "MC.1a", [search(0, 1)], simulations=3),
    reading("tree_policy", "epsilon-greedy", "MC.1a", [search(0, 1, False, True, 1, False)], simulations=5),
    reading("untried_first", True, "MC.1a", [search(1, 0)], simulations=2, **GREEDY),
    reading("untried_first", False, "MC.1a", [search(1, False, False)], simulations=2, **GREEDY),
    *(reading("final_action", value, "MC.5", [search(0, 1, True, 1)], simulations=3, **GREEDY)
      for value in ("mean", "visits")),
)

LOOP = mdp((0, 0, 1, 0, 1, False))
MCTS_VARIANTS = (
    reading("tree_policy", "puct", "MC.1a", [search(0, 1)], c=8),
    reading("rollout_depth", "own", "MC.3", [search(0, 0, 0)], mdp=LOOP, simulations=1, horizon=2),
    reading("bonus_for_endings", False, "MC.1a", [search(0, 1)]),
)

# Player 1 may draw at once, or let player 0 choose who wins.
BAIT = {"positions": [
    {"player": 1, "moves": [1, 2], "winner": None, "value": 0},
    {"player": 0, "moves": [], "winner": None, "value": 0},
    {"player": 0, "moves": [3, 4], "winner": None, "value": 1},
    {"player": 1, "moves": [], "winner": 1, "value": 1},
    {"player": 1, "moves": [], "winner": 0, "value": -1},
]}
GAME_MCTS = (
    Case("opponent", "GM.2", "never-flipped", "Each player's edges hold its own results.",
         [search(0, 1, 0, 0, 1)], {"simulations": 10}),
)
