"""An SMTP server on loopback that is also the list of the messages it has received."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.instance import find_free_port


class Mailbox(list):
    def __enter__(self):
        self._server = Controller(self, "127.0.0.1", find_free_port())
        self._server.start()
        self.url = f"smtp://127.0.0.1:{self._server.port}"
        return self

    def __exit__(self, *exception):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"
