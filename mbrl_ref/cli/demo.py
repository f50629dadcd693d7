"""`mbrl-ref demo`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mbrl_ref import oracle
from mbrl_ref.cli.reporting import add_output_arguments, publish


def add_arguments(parser: ArgumentParser) -> None:
    add_output_arguments(parser)


def main(args: Namespace) -> int:
    reports = oracle.check_file(Path(__file__).with_name("example_agents.py"))
    if not args.json:
        print("Checking an example course file, in which one agent is sound and one is not.\n")
    publish(reports, args)
    if not args.json:
        print("\nNow try your own: mbrl-ref check MBRLAgents.py")
    return 2 if any(report.verdict == "error" for report in reports) else 0
