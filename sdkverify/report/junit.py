"""Draws findings as JUnit XML: a test case for each, and one for the run."""

from collections.abc import Sequence
from xml.etree import ElementTree

from sdkverify.report.document import Page, Report, finding_lines, visible
from sdkverify.results import Result


def render_junit(results: Sequence[Result], page: Page) -> str:
    """Return a JUnit document with a suite for each source."""
    suites = ElementTree.Element("testsuites")
    for result, report in zip(results, page.reports, strict=True):
        suite = _suite(result, report)
        if len(results) > 1:
            suite.set("name", f"{suite.get('name')} {visible(report.subject)}")
        suites.append(suite)
    for element in (suites, *suites):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
    ElementTree.indent(suites)
    xml: str = ElementTree.tostring(suites, "us-ascii", xml_declaration=True).decode()
    return xml.replace("##[", "#&#35;[") + "\n"


def _suite(result: Result, report: Report) -> ElementTree.Element:
    """Return the suite of one result.

    Errors fail, and so do warnings where they alone made the command fail.
    """
    severities = {finding.severity for finding in result.findings}
    failing = "warning" if not result.ok and "error" not in severities else "error"
    name = f"sdkverify {report.command}"
    suite = ElementTree.Element("testsuite", name=name, errors="0")
    run = ElementTree.SubElement(suite, "testcase", classname=name, name=visible(report.subject))
    ElementTree.SubElement(run, "system-out").text = report.footer
    for finding in result.findings:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=finding.check,
            name=f"{finding.check} {visible(finding.path)}",
        )
        if finding.severity == failing:
            tag, attributes = "failure", {"message": visible(finding.message)}
        elif finding.severity == "waived":
            tag, attributes = "skipped", {"message": visible(finding.message)}
        else:
            tag, attributes = "system-out", {}
        lines = (f"{finding.severity}: {visible(line)}" for line in finding_lines(finding, 100))
        ElementTree.SubElement(case, tag, attributes).text = "\n".join(lines)
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    return suite
