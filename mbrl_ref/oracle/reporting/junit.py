"""Reports as JUnit XML: a suite for each report, with a case for each check and one for the verdict."""

import os
from collections.abc import Iterable
from xml.etree import ElementTree

import attrs

from mbrl_ref.formats.output import terminal_safe, whole_file
from mbrl_ref.oracle.reporting.findings import Check
from mbrl_ref.oracle.reporting.report import EXIT_CODES, Report

VERDICT = "verdict"
"""The name of the case that stands for the whole report."""

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}  # All others are control characters or surrogates.


def write_junit(reports: Iterable[Report], path: str | os.PathLike[str]) -> None:
    root = ElementTree.Element("testsuites", name="mbrl-ref")
    root.extend([_create_suite_element(report) for report in reports])
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _TOTALS.items()}
    ElementTree.indent(root)
    with whole_file(path) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)


def select_check(report: Report, check: Check) -> Report:
    """Return `report` with only the findings of the failed `check`, or with all if it has none itself."""
    findings = tuple(finding for finding in report.findings if finding.check == check.name)
    return attrs.evolve(report, findings=findings or report.findings, checks=(), notes=())


def _create_suite_element(report: Report) -> ElementTree.Element:
    name = _to_xml_text(report.target)
    suite = ElementTree.Element("testsuite", name=name)
    for check in report.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=check.name)
        if check.status == "not-checked":
            ElementTree.SubElement(case, "skipped", message=_to_xml_text(check.reason))
        elif check.status == "failed":
            _add_failure_element(case, "failure", select_check(report, check))
    case = ElementTree.SubElement(suite, "testcase", classname=name, name=VERDICT)
    if report.verdict != "conforms":
        _add_failure_element(case, "error" if report.exit_code == EXIT_CODES["error"] else "failure", report)
    return suite


def _add_failure_element(case: ElementTree.Element, tag: str, report: Report) -> None:
    element = ElementTree.SubElement(
        case, tag, type=report.verdict, message=_to_xml_text(report.format_headline())
    )
    element.text = _to_xml_text(str(report))


def _to_xml_text(text: str) -> str:
    return terminal_safe(text, keep_lines=True).translate(_NOT_XML)
