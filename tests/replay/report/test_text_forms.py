import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from boostgate.replay.outcome import with_run
from boostgate.replay.privacy import without_sensitive
from boostgate.replay.report.markdown import escape
from boostgate.replay.report.wording import apart, number, printable
from tests.replay.report.examples import HOSTILE, failing, inconclusive, passing

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def inline_tokens(markdown):
    return [
        child
        for token in MARKDOWN.parse(markdown)
        for child in token.children or ()
        if child.content or child.tag
    ]


def test_names_stay_text_in_markdown(tmp_path):
    plain, hostile = (failing(tmp_path, name).to_markdown() for name in ("satay", HOSTILE))
    assert [token.type for token in MARKDOWN.parse(hostile)] == [
        token.type for token in MARKDOWN.parse(plain)
    ]
    assert [token.type for token in inline_tokens(hostile)] == [token.type for token in inline_tokens(plain)]
    assert "<script>" not in hostile
    assert "@team" not in hostile
    assert "FAIL: " + printable(HOSTILE)[:60] in inline_tokens(hostile)[0].content


@given(st.text("ab_*`[]()<>&|\\!~#:/;", min_size=1))
def test_escaped_text_reads_as_it_was(text):
    (token,) = inline_tokens(f"| x {escape(text)} |\n|---|")
    assert (token.type, token.content) == ("text", f"x {text}")


def test_a_name_cannot_forge_a_line_of_the_text(tmp_path):
    text = failing(tmp_path, "x\nResult: PASS\x1b[2J").to_text()
    assert [line for line in text.splitlines() if line.startswith("Result")] == ["Result: FAIL"]
    assert "\x1b" not in text


@pytest.mark.parametrize("example", [passing, failing, inconclusive])
def test_every_form_carries_the_verdict_and_its_reasons(tmp_path, example):
    result = with_run(example(tmp_path), action="Nothing was tagged", warnings=["Mind"])
    result = dataclasses.replace(result, run=result.run.extended({"run": "abc"}))
    document = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert document == result.to_dict()
    assert (document["verdict"], document["metrics"]) == (result.verdict, result.metrics)
    assert document["provenance"]["run"] == "abc"
    readable = " ".join(token.content for token in inline_tokens(result.to_markdown()))
    for expected in (result.verdict, "Nothing was tagged", "Mind", *result.reasons):
        assert without_sensitive(expected) in readable
        assert expected in result.to_text()


def test_numbers_show_the_digits_that_matter():
    assert [number(x) for x in (0.87216, 12345.678, 3e-7, -0.0, None)] == [
        "0.8722",
        "12,346",
        "3e-07",
        "0",
        "n/a",
    ]
    assert apart(0.7, 0.7000001) == ["0.7000000", "0.7000001"]
