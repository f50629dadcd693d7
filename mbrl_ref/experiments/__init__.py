"""Agents in environments: one run, many seeds, and the figures made from them."""

from mbrl_ref.experiments.evaluation import Evaluation
from mbrl_ref.experiments.result import Result, UnfinishedError
from mbrl_ref.experiments.running import run
from mbrl_ref.experiments.seeds import run_seeds

__all__ = ["Evaluation", "Result", "UnfinishedError", "run", "run_seeds"]
