"""Markov decision processes, and the three kinds of access to them."""

from mbrl_ref.mdp.access import DistributionModel, Environment, SampleModel
from mbrl_ref.mdp.mdp import MDP, Outcome

__all__ = ["MDP", "DistributionModel", "Environment", "Outcome", "SampleModel"]
