"""The sections of a report as plain text."""

import textwrap
from collections.abc import Sequence

from mbrl_ref.oracle.reporting.findings import Check, Finding
from mbrl_ref.oracle.reporting.formatting import SHORT_NAMES, format_number, format_step

MAX_SHOWN_STEPS = 12
LINE_WIDTH = 110
EXPLAIN_FLAGS = {
    "alpha": "--alpha", "gamma": "--gamma", "planning_updates": "-K", "theta": "--theta", "kappa": "--kappa",
    "n_actions": "--actions",
}  # fmt: skip


def format_evidence(finding: Finding) -> str:
    """Return the bug, the hyperparameters, the trajectory, the mismatch and the user's statement."""
    settings = ", ".join(
        f"{SHORT_NAMES.get(name, name)} {format_number(value)}" for name, value in finding.settings
    )
    steps = [f"step {index:<3} {format_step(step)}" for index, step in enumerate(finding.history, 1)]
    steps = list(finding.observed_steps) or steps
    if len(steps) > MAX_SHOWN_STEPS:
        steps[4:-4] = [f"... {len(steps) - 8} more steps, all in the output of --json"]
    parts = [
        finding.mistake,
        "\n".join([settings, *steps]).strip(),
        finding.message,
        str(finding.source or ""),
    ]
    return "\n\n".join(part for part in parts if part)


def format_location(finding: Finding) -> str:
    return f"at {finding.line}: {finding.title}" if finding.line else f"({finding.area}): {finding.title}"


def format_findings(findings: Sequence[Finding]) -> list[str]:
    """Return a section for each finding, numbered if there are several."""
    if len(findings) == 1:
        return [format_evidence(findings[0])]
    return [
        f"{number}. It fails {format_location(finding)}\n\n{textwrap.indent(format_evidence(finding), '   ')}"
        for number, finding in enumerate(findings, 1)
    ]


def format_explain_command(finding: Finding, algorithm: str) -> str:
    """Return the command that steps through the finding's trajectory, if it is a short one of an agent."""
    settings = dict(finding.settings)
    if (
        not finding.allowed
        or "planning_updates" not in settings
        or not 0 < len(finding.history) <= MAX_SHOWN_STEPS
    ):
        return ""
    options = [
        f"{flag} {format_number(settings[name])}" for name, flag in EXPLAIN_FLAGS.items() if name in settings
    ]
    steps = [
        f"{step.state},{step.action},{format_number(step.reward)},{step.next_state}{',terminal' * step.terminal}"
        for step in finding.history
    ]
    return " ".join(
        ["Step through the pseudocode: mbrl-ref explain --algorithm", algorithm, *options, *steps]
    )


def format_checks(checks: Sequence[Check], show_passed: bool) -> list[str]:
    """Return a paragraph on the passed checks, and one for each reason for skipping."""
    passed = [check.description or check.name for check in checks if check and show_passed]
    skipped: dict[str, list[str]] = {}
    for check in checks:
        if check.status == "not-checked":
            skipped.setdefault(check.reason, []).append(check.description or check.name)
    paragraphs = [f"Checked: {'; '.join(passed)}."] if passed else []
    paragraphs += [f"Not checked: {'; '.join(names)} ({reason})." for reason, names in skipped.items()]
    return [textwrap.fill(paragraph, LINE_WIDTH) for paragraph in paragraphs]
