"""Delivery through Apprise, which is slow to import and so is loaded only for a URL."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING

from monitor.notify.courier import NotDelivered
from monitor.notify.message import Message
from monitor.notify.policy import Event

if TYPE_CHECKING:
    from apprise import Apprise

TYPES = {
    Event.ALERT: "failure",
    Event.REMINDER: "warning",
    Event.RECOVERY: "success",
    Event.TEST: "info",
}
# Chat services find mentions, links and markup even in plain text. These only look the same.
LOOK_ALIKES = str.maketrans(
    "@<>[]*_~`|", "\uff20\u2039\u203a\uff3b\uff3d\u2217\uff3f\u223c\u02cb\u2223"
)


class Service:
    def __init__(self, url: str, position: int) -> None:
        self.url = url
        self.label = f"url {position}"

    @property
    def usable(self) -> bool:
        return len(self._apprise) > 0

    def deliver(self, message: Message) -> None:
        if not self._apprise.notify(
            title=message.title.translate(LOOK_ALIKES),
            body=message.body.translate(LOOK_ALIKES),
            notify_type=TYPES[message.event],
            body_format="text",
        ):
            raise NotDelivered("it could not be reached, or refused the message")

    @cached_property
    def _apprise(self) -> "Apprise":
        logging.getLogger("apprise").disabled = True  # its lines quote URLs and tokens
        from apprise import Apprise, AppriseAsset

        # With no overall time limit it sends on our thread, and cannot hold up the exit.
        asset = AppriseAsset(async_mode=False, service_timeout=0)
        asset.app_id = asset.app_desc = "setwatch"
        asset.app_url = asset.image_url_mask = asset.image_url_logo = ""
        apprise = Apprise(asset=asset)
        if not apprise.add(self.url.strip()):
            apprise.clear()
        return apprise


def services_of(urls: tuple[str, ...]) -> list[Service]:
    return [Service(url, position) for position, url in enumerate(urls, 1)]
