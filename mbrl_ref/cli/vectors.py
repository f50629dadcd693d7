"""`mbrl-ref vectors`."""

from argparse import ArgumentParser, Namespace

lazy from mbrl_ref.oracle.vectors.files import export


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIRECTORY", help="where to write a JSON file for each algorithm")


def main(args: Namespace) -> int:
    print(*export(args.folder), sep="\n")
    return 0
