"""The scheduler service: publishes what is due, whenever the broker can be reached."""

import logging
from functools import partial

from stook_archive.settings import Settings
from stook_messages.errors import Unavailable
from stook_services import client
from stook_services.broker import Refused
from stook_services.bus import Publisher
from stook_services.schedules import Schedules

log = logging.getLogger(__name__)


class BrokerScheduler:
    def __init__(self, settings: Settings, publisher: Publisher) -> None:
        self.is_connected = False
        self._publisher = publisher
        self._schedules = Schedules(settings)
        self._send = partial(client.send, settings, publisher)
        self._is_first_try = True

    def tick(self) -> None:
        """Raises if the first login is refused."""
        try:
            with self._publisher.channel():
                if not self.is_connected:
                    log.info("connected to %s", self._publisher.broker.address)
                self.is_connected = True
        except Unavailable as error:
            if isinstance(error, Refused) and self._is_first_try:
                raise
            if self.is_connected or self._is_first_try:
                log.warning("%s; schedules wait until it is back", error)
            self.is_connected = False
        else:
            self._schedules.send_due(self._send)
        self._is_first_try = False
