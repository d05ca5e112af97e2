"""The forms of a result on several holdouts: the one verdict first, and then each holdout's evidence.

Only the whole says whether the model is fit to release. A holdout that passes says what was found on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from boostgate.replay.outcome import Outcome, Verdict
from boostgate.replay.report import html, junit, markdown, plain, text, wording
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import MARKS


@dataclass(frozen=True)
class Section:
    """One holdout's share of the report."""

    name: str
    result: Outcome
    parts: ReportParts

    @property
    def finding(self) -> str:
        found = plain.finding(self.result, self.parts)
        return f"{found[0].upper()}{found[1:]}."


def names(results: Sequence[Outcome]) -> list[str]:
    """Their datasets' names. One dataset may be judged twice, by other criteria."""
    given = [each.run.dataset for each in results]
    return [name if given.count(name) == 1 else f"{name} ({at})" for at, name in enumerate(given, 1)]


def headline(whole: Outcome, sections: Sequence[Section]) -> str:
    """It quotes the holdout that decides. Of those that pass, that is the one that has judged the most."""
    alike = [each for each in sections if each.result.verdict is whole.verdict]
    deciding = max(alike, key=lambda each: each.result.run.provenance.get("n_tries", 1))
    tally = {
        Verdict.PASS: f"it passes on {'both' if len(sections) == 2 else f'all {len(sections)}'} holdouts",
        Verdict.FAIL: f"it fails on {len(alike)} of {len(sections)} holdouts",
        Verdict.INCONCLUSIVE: f"that is open on {len(alike)} of {len(sections)} holdouts",
    }[whole.verdict]
    found = plain.finding(deciding.result, deciding.parts)
    return (
        f"{plain.conclusion(whole)}: {tally}. On {deciding.name}, {found}. {plain.certainty(deciding.result)}"
    )


def as_text(whole: Outcome, sections: Sequence[Section]) -> str:
    title = "Offline Evaluation Results"
    width = max(len(each.name) for each in sections) + 3
    overview = [
        f"{each.name + ':':{width}}{each.result.verdict} {MARKS[each.result.verdict]}" for each in sections
    ]
    head = [
        [title, "=" * len(title), f"Model: {wording.candidate_name(whole)}", f"Dataset: {whole.run.dataset}"],
        text.headed("Holdouts:", overview),
        [f"Result: {whole.verdict}", *([f"Action: {whole.run.action}"] if whole.run.action else [])],
        [headline(whole, sections)],
        text.headed("Notes:", [f"- {warning}" for warning in whole.run.warnings]),
    ]
    return "\n\n".join([text.joined(head), *map(_text_of, sections)])


def _text_of(section: Section) -> str:
    result, parts = section.result, section.parts
    title = f"On {section.name}: {result.verdict}"
    metrics = ["Metrics:", *text.metric_lines(result, parts)]
    return text.joined([[title, "-" * len(title), section.finding], metrics, *text.details(result, parts)])


def as_markdown(whole: Outcome, sections: Sequence[Section]) -> str:
    baseline = wording.baseline_name(whole)
    title = wording.candidate_name(whole) + (f" against {baseline}" if baseline else "")
    overview = [
        [
            each.name,
            f"{each.result.n_rows:,}",
            each.finding,
            f"{MARKS[each.result.verdict]} {each.result.verdict}",
        ]
        for each in sections
    ]
    blocks = [
        f"## {MARKS[whole.verdict]} {whole.verdict}: {markdown.escape(title)}",
        f"**{markdown.escape(headline(whole, sections))}**",
        markdown.table(["Holdout", "Rows", "Finding", "Result"], overview),
        markdown.escape(whole.run.action or ""),
        markdown.bullets(whole.run.warnings),
    ]
    for each in sections:
        heading = f"### {MARKS[each.result.verdict]} On {markdown.escape(each.name)}"
        blocks += [heading, markdown.details(each.result, each.parts)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_junit(whole: Outcome, sections: Sequence[Section]) -> str:
    model = wording.candidate_name(whole)
    suites = [junit.suite_of(each.result, f"{model} on {each.name}", _text_of(each)) for each in sections]
    for suite in suites:  # CI systems tell cases apart by their class and name
        for case in suite.iter("testcase"):
            case.set("classname", suite.attrib["name"])
    return junit.document(whole.verdict, suites)


def as_html(whole: Outcome, sections: Sequence[Section]) -> str:
    bodies = [html.page("sections.html", **html.values_of(each.result, each.parts)) for each in sections]
    # An id may stand only once in a page. Users' text is escaped by now, and can't match.
    bodies = [body.replace('<section id="', '<section class="') for body in bodies]
    summary = headline(whole, sections)
    return html.page("holdouts.html", result=whole, summary=summary, sections=sections, bodies=bodies)
