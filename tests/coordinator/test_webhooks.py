import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from plait_coordinator.chores import tidy
from plait_coordinator.rules.hosts import watching
from plait_coordinator.webhooks.addresses import is_refused
from plait_coordinator.webhooks.delivering import deliver
from plait_coordinator.webhooks.messages import signed
from plait_coordinator.webhooks.subscribing import NewWebhook
from plait_proto.v1 import host_pb2 as pb
from tests.coordinator.test_store import add_host, core, finish, later, new, opened  # noqa: F401
from tests.rig.machines import eventually
from tests.rig.receiver import receiver

# ruff: noqa: F811
SITE = "https://plait.example"
on_sqlite = pytest.mark.parametrize("opened", ["sqlite"], indirect=True)


@asynccontextmanager
async def delivering(core):
    task = asyncio.create_task(deliver(core.state, lambda: SITE))
    yield lambda condition: asyncio.to_thread(eventually, condition, 10)
    core.state.bus.close()
    await task


def stopped(core, request="x"):
    return core.works.stop(core.works.create(new(core, request=request)).id, "a")


def raised(core):
    return [
        (e.work, e.data["kind"], e.data["agent"]) for e in core.ledger.page(0, None) if e.kind == "attention.raised"
    ]


@on_sqlite
def test_a_thing_is_raised_once_while_it_waits_and_again_when_it_comes_back(core):
    work = stopped(core)
    core.works.set_observer(work.id, False)
    assert raised(core) == [(work.id, "stopped", "a")]
    core.works.guide(work.id, "a", "Go on.")
    core.works.stop(work.id, "a")
    assert raised(core) == [(work.id, "stopped", "a")] * 2


@on_sqlite
def test_a_result_that_is_forgotten_is_raised_with_no_change_to_its_work(core):
    finish(core, work := core.works.create(new(core)))
    (combination,) = core.works.get(work.id).round.combinations
    combined = pb.Combined(item={"id": combination.id, "commit": "d" * 40}, files=1, combined=["a"], steps=["d" * 40])
    core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, combined=combined)]))
    compared = pb.Compared(receipt=watching.receipt(core.works.get(work.id)), term=1)
    core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, compared=compared)]))
    for days, expected in ((0, []), (2, [(work.id, "forgotten", None)]), (3, [(work.id, "forgotten", None)])):
        later(core, days=days)
        tidy(core.state)
        assert raised(core) == expected


async def test_a_failed_delivery_is_tried_again_after_a_restart_and_a_slow_webhook_holds_up_no_other(core, opened):
    stopped(core, "before there was a webhook")
    with receiver(None, None) as slow, receiver(500) as flaky:
        ids = [core.webhooks.add(NewWebhook(url=each.url)).id for each in (slow, flaky)]
        async with delivering(core) as until:
            first, second = stopped(core), stopped(core)
            (last,) = await until(lambda: [w.last for w in core.webhooks.all() if w.last])
        assert (last.ok, last.reason, len(flaky.got)) == (False, "it answered 500", 1)

        later(core, minutes=1)
        async with delivering(again := opened()) as until:
            await until(lambda: len(flaky.got) == 3 and len(slow.got) == 2)
            again.webhooks.remove(ids[0])
    assert [each.json["data"]["url"] for each in flaky.got] == [f"{SITE}/works/{w.id}" for w in (first, first, second)]
    tries = [each.headers["webhook-id"] for each in flaky.got]
    assert tries[0] == tries[1] != tries[2]


@on_sqlite
async def test_in_slack_what_people_wrote_is_only_text(core):
    with receiver() as slack:
        async with delivering(core) as until:
            core.webhooks.add(NewWebhook(url=slack.url, format="slack"))
            work = stopped(core, "<!channel> @here <https://example.com|click>")
            (message,) = await until(lambda: slack.got)
    words, link = (block["text"] for block in message.json["blocks"])
    assert (words["type"], words["text"].splitlines()[1]) == (
        "plain_text",
        "&lt;!channel&gt; @here &lt;https://example.com|click&gt;",
    )
    assert link["text"] == f"<{SITE}/works/{work.id}|Open in Plait>"
    assert json.dumps(message.json).count("example.com") == 1


@on_sqlite
async def test_a_redirect_is_not_followed_and_no_list_or_event_has_the_secrets(core):
    with receiver(307) as moved:
        added = core.webhooks.add(NewWebhook(url=moved.url))
        tried = await core.webhooks.test(added.id, SITE)
    assert (tried.last.reason, len(moved.got)) == ("it answered 307, and redirects are not followed", 1)
    shown = repr([core.webhooks.all(), core.ledger.page(0, None)])
    assert "secret-path" not in shown and added.secret not in shown


def test_the_signature_is_that_of_the_standards_own_example():
    at, body = datetime.fromtimestamp(1614265330, UTC), b'{"test": 2432232314}'
    headers = signed("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek", at, body)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_link_local_and_metadata_addresses_are_refused_however_they_are_written():
    """Nothing is dialled here."""
    refused = "169.254.169.254", "0xa9fe0101", "[::ffff:169.254.1.1]", "[64:ff9b::a9fe:101]", "[fe80::1]"
    refused += "[fd00:ec2::254]", "100.100.100.200"
    allowed = "10.0.0.1", "127.0.0.1", "[::1]", "[2001:db8::1]", "hooks.example"
    assert [host for host in (*refused, *allowed) if is_refused(NewWebhook(url=f"http://{host}/").url.host)] == [
        *refused
    ]
