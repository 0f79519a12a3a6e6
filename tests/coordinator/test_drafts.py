"""Drafts, presets, attachments and search, on SQLite and on PostgreSQL."""

import pytest

from plait_coordinator.chores import tidy
from plait_coordinator.rules.model.attaching import MAX_SIZE, image_type
from plait_coordinator.team.projects import Clone
from plait_coordinator.working import attachments
from plait_coordinator.working.drafts import DraftEdit, NewDraft
from plait_proto.errors import Kind, PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.coordinator.test_store import add_host, core, later, new, opened, together  # noqa: F401
from tests.rig.simulation import spec

# ruff: noqa: F811


def test_of_two_edits_to_one_version_of_a_draft_only_one_is_kept_and_of_two_submits_one_makes_a_work(core):
    draft = core.drafts.add(NewDraft(project=core.project, agents=[{"name": "", "after": ["nobody"]}]))
    edits = [DraftEdit(project=core.project, request=text, version=1) for text in ("mine", "yours")]
    (kept,) = filter(None, together(*(lambda edit=edit: core.drafts.edit(draft.id, edit) for edit in edits)))
    assert (core.drafts.get(draft.id), kept.version) == (kept, 2)

    unfinished = new(core, spec("a", "nobody")).model_copy(update={"draft": draft.id})
    with pytest.raises(PlaitError, match="unknown dependency"):
        core.works.create(unfinished)
    assert core.drafts.newest(core.project, kept.request.upper()) == [kept]

    submit = new(core).model_copy(update={"draft": draft.id})
    (work,) = filter(None, together(*[lambda: core.works.create(submit)] * 2))
    assert (core.drafts.newest(None, ""), len(core.works.newest(None, (), None, 10))) == ([], 1)
    events = [(e.kind, e.data.get("became")) for e in core.ledger.page(0, None) if e.kind.startswith("draft.")]
    assert events == [("draft.saved", None), ("draft.saved", None), ("draft.removed", work.id)]


def test_an_attachment_is_kept_while_a_draft_or_an_open_work_has_it_and_only_its_agents_hosts_get_it(core):
    ids = loose, drafted, asked, guided = [core.attachments.add(core.project, "f", b"\0data").id for _ in range(4)]
    draft = core.drafts.add(NewDraft(project=core.project, attachments=[drafted, asked]))
    work = core.works.create(new(core).model_copy(update={"attachments": [asked]}))
    core.works.guide(work.id, "a", "See this.", [guided])
    core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, holds="base")]))

    def kept():
        tidy(core.state)
        return [
            id
            for id, found in zip(ids, together(*(lambda i=i: core.attachments.read(i) for i in ids)), strict=True)
            if found
        ]

    assert kept() == ids
    given = [
        [id for id in ids if attachments.for_host(core.state, host, work.id, id)]
        for host in (core.alpha, add_host(core, "beta"))
    ]
    assert given == [[asked, guided], []]
    later(core, days=2)
    assert kept() == [drafted, asked, guided]
    core.drafts.remove(draft.id)
    assert kept() == [asked, guided]
    core.works.stop(work.id, "a")
    core.works.discard(work.id)
    assert kept() == []
    with pytest.raises(PlaitError, match="Attach the file again"):
        core.drafts.add(NewDraft(project=core.project, attachments=[loose]))


def test_attachments_have_limits_and_stay_in_their_project(core, monkeypatch):
    for content, fault in ((b"", "empty"), (bytes(MAX_SIZE + 1), "too large")):
        with pytest.raises(PlaitError, match=fault):
            core.attachments.add(core.project, "f", content)
    other = core.projects.find_or_create(Clone(name="other", marks=["f" * 40])).id
    foreign = core.attachments.add(other, "f", b"x")
    with pytest.raises(PlaitError, match="another project"):
        core.works.create(new(core).model_copy(update={"attachments": [foreign.id]}))
    monkeypatch.setattr(attachments, "MAX_OF_A_MEMBER", 100)
    with pytest.raises(PlaitError, match="the limit") as raised:
        core.attachments.add(core.project, "f", b"x")
    assert raised.value.kind is Kind.REFUSED


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF89a", "image/gif"),
        (b"RIFF\n\0\0\0WEBPVP8L", "image/webp"),
        (b"RIFF\0\0\0\0WAVEfmt ", None),
        (b"<svg/>", None),
    ],
)
def test_an_image_is_known_by_its_bytes(content, kind):
    assert image_type(content) == kind


def test_works_are_found_by_parts_of_words_in_any_order_and_case_or_by_id(core):
    texts = "Add rate-limiting to the Straße API", "Limit max_size\0 to 100%", "maxisize"
    works = [core.works.create(new(core, request=text)).id for text in texts]

    def found(query, before=None):
        return [works.index(work.id) for work in core.works.newest(None, (), before, 10, query)]

    assert [found(query) for query in ("LIMIT", "strasse rate", "max_size", "rate size", "\0")] == [
        [1, 0],
        [0],
        [1],
        [],
        [2, 1, 0],
    ]
    assert (found(works[2]), found("limit", works[1])) == ([2], [0])
