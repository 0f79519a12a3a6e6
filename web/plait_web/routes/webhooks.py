import asyncio

from fastapi import APIRouter

from plait_coordinator.webhooks.subscribing import AddedWebhook, NewWebhook, Webhook
from plait_web.parameters import Core, Id, Whole

router = APIRouter(prefix="/webhooks", tags=["webhooks"])


@router.get("")
def list_webhooks(core: Core) -> list[Webhook]:
    return core.webhooks.all()


@router.post("", status_code=201)
def add_webhook(core: Core, new: NewWebhook) -> AddedWebhook:
    """It is sent each thing that comes to wait in Attention from now on."""
    return core.webhooks.add(new)


@router.delete("/{webhook}")
def remove_webhook(core: Core, webhook: Id) -> Webhook:
    return core.webhooks.remove(webhook)


@router.post("/{webhook}/test")
async def test_webhook(core: Core, coordinator: Whole, webhook: Id) -> Webhook:
    """Send it one message now. `last` says how that went."""
    return await core.webhooks.test(webhook, await asyncio.to_thread(coordinator.site))
