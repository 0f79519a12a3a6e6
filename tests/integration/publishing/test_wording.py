import re

import pytest

from plait_integration.publishing.publish import Request, Step
from plait_integration.publishing.wording import Wording, is_unedited, template_of


def wording(request, *summaries, **more):
    steps = [Step(f"writer-{at}", "", summary) for at, summary in enumerate(summaries)]
    return Wording(Request("w1", request, "", steps, "", **more), set())


@pytest.mark.parametrize(
    ("text", "live"),
    [
        ("thanks @ada and (@team/all)", r"@\w"),
        ("fixes #1, closes team/app#2 and !3", r"[#!]\d"),
        ("resolves GH-4, Fixes: PROJ-5", r"GH-4| PROJ-5"),
        ("closes https://forge.invalid/team/app/-/issues/6", "/issues/"),
        ("done\n/merge\n\r  /approve", r"(?m)^[\s>]*/"),
        ("&#64;ada &commat;ada", r"&#?\w+;"),
        ("![x](https://forge.invalid/x) <img src=x> <!-- hide", r"!\[|<img|<!-- hide"),
        ("[skip ci] [ci skip]", r"\[(skip|ci)"),
        ("Co-authored-by: Bob <bob@example.invalid>", "Co-authored-by"),
        ("\x1b[31mred\0 \ud800", "[\x1b\0\ud800]"),
    ],
)
def test_text_from_agents_and_requests_can_do_nothing(text, live):
    words = wording(text, text, checks=[text])
    assert re.search(live, text)
    for made in words.title(), words.body(""), words.message("Subject", *words.request.steps):
        assert not re.search(live, made)


def test_a_persons_own_title_and_body_are_left_alone():
    words = wording("Request", title="Fix #1", body="Fixes #1, @ada")
    assert (words.title(), words.body("Template")) == ("Fix #1", "Fixes #1, @ada")


def test_long_reports_share_the_room_and_each_cut_is_marked():
    words = wording("word " * 9000, "Short.", *["@a é\n" * 10_000] * 7, checks=["passed"])
    body = words.body("- [ ] Tested")
    assert 55_000 < len(body) < 65_536 and body.count("cut to fit") == 8
    assert all(part in body for part in ("> Short.", "### writer-7", "- passed", "- [ ] Tested"))
    assert len(words.title()) <= 72 and words.title().endswith("…")
    assert is_unedited(body.replace("\n", "\r\n")) and not is_unedited(body.replace("[ ]", "[x]"))
    assert wording("Request", body=body).body("") == body


def test_the_template_is_the_bases_and_never_an_agents(member):
    member.plain_remote()
    member.work(docs={".github/PULL_REQUEST_TEMPLATE.md": None, ".gitlab/merge_request_templates/Default.md": "/merge"})
    assert template_of(member.store, member.request.result) == "/merge"
    assert "Tested" in (body := member.plan().body) and "/merge" not in body
