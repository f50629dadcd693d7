"""What the course calls its files."""

from pathlib import Path

AGENTS = "MBRLAgents.py"
ENVIRONMENT = "MBRLEnvironment.py"
EXPERIMENT = "MBRLExperiment.py"


def is_named(file: str, expected_name: str) -> bool:
    return file.casefold() == expected_name.casefold()


def find_files_named(expected_name: str, directory: Path) -> list[Path]:
    """At any depth, in any letter case."""
    return sorted(
        file for file in directory.rglob("*") if is_named(file.name, expected_name) and file.is_file()
    )
