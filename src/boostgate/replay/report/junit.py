"""The result as JUnit XML, which CI systems show as tests."""

from __future__ import annotations

from xml.etree import ElementTree

from boostgate.replay.outcome import Outcome, Verdict
from boostgate.replay.privacy import without_sensitive
from boostgate.replay.report import wording

# Never "skipped", which would show as green.
_ELEMENTS = {Verdict.FAIL: "failure", Verdict.INCONCLUSIVE: "error"}


def render(result: Outcome, output: str) -> str:
    return document(result.verdict, [suite_of(result, wording.candidate_name(result), output)])


def document(verdict: Verdict, suites: list[ElementTree.Element]) -> str:
    kinds = ("tests", *(f"{kind}s" for kind in _ELEMENTS.values()))
    totals = {kind: str(sum(int(suite.attrib[kind]) for suite in suites)) for kind in kinds}
    root = ElementTree.Element("testsuites", totals, name=f"boostgate: {verdict}")
    root.extend(suites)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def suite_of(result: Outcome, title: str, output: str) -> ElementTree.Element:
    """A case for the verdict, each rule, and each slice that is worse. `output` is the text form."""
    cases = [("verdict", result.verdict, " ".join(result.reasons))]
    cases += [(f"{c.metric}: {c.rule}", c.verdict, c.reason or wording.outcome(c)) for c in result.checks]
    cases += [
        (f"{each.metric} on {wording.slice_name(each)}", Verdict.FAIL, wording.difference(each))
        for each in result.slices
        if each.status == "worse"
    ]
    verdicts = [verdict for _, verdict, _ in cases]
    counts = {"tests": len(cases)} | {f"{kind}s": verdicts.count(each) for each, kind in _ELEMENTS.items()}
    totals = {name: str(count) for name, count in counts.items()}
    model = _text(wording.candidate_name(result))
    suite = ElementTree.Element("testsuite", totals, name=_text(title))
    for name, verdict, message in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=model, name=_text(name))
        if verdict in _ELEMENTS:
            problem = ElementTree.SubElement(case, _ELEMENTS[verdict], type=verdict, message=_text(message))
            problem.text = _text(message)
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_text, output.splitlines()))
    return suite


def _text(value: str) -> str:
    """XML has no way to write these, not even escaped."""
    return without_sensitive(wording.printable(value)).replace("\ufffe", "").replace("\uffff", "")
