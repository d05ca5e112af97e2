"""The result as JUnit XML, which CI systems show as tests."""

from __future__ import annotations

from xml.etree import ElementTree

from boostgate.replay.outcome import Outcome, Verdict
from boostgate.replay.report import text, wording

# Never "skipped", which would show as green.
_ELEMENTS = {Verdict.FAIL: "failure", Verdict.INCONCLUSIVE: "error"}


def render(result: Outcome) -> str:
    """A case for the verdict, one for each rule, and one for each slice that is worse."""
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
    root = ElementTree.Element("testsuites", totals, name=f"boostgate: {result.verdict}")
    model = _text(wording.candidate_name(result))
    suite = ElementTree.SubElement(root, "testsuite", totals, name=model)
    for name, verdict, message in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=model, name=_text(name))
        if verdict in _ELEMENTS:
            problem = ElementTree.SubElement(case, _ELEMENTS[verdict], type=verdict, message=_text(message))
            problem.text = _text(message)
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_text, text.render(result).splitlines()))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def _text(value: str) -> str:
    """XML has no way to write these, not even escaped."""
    return wording.printable(value).replace("\ufffe", "").replace("\uffff", "")
