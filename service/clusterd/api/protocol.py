"""HTTP/1.1 that declines offers of another protocol, such as the `Upgrade: h2c` of Java's client and `curl --http2`.

httptools ends a request at its head if that holds an offer, so the body would be lost. Such a head is parsed once
more without the offer. Other requests take uvicorn's own path, at no extra cost.
"""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class Http11Protocol(HttpToolsProtocol):
    """Serves a request that offers an upgrade as plain HTTP/1.1."""

    def _should_upgrade(self) -> bool:
        """Whether the head holds an offer. If so, uvicorn starts no request for it."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def data_received(self, data: bytes) -> None:
        """Parses the bytes, and parses a head that holds an offer again without it."""
        self._unset_keepalive_if_required()
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserError:
                message = "Invalid HTTP request received."
                self.logger.warning(message)
                return self.send_400_response(message)
            except HttpParserUpgrade as stop:
                if not self._should_upgrade():  # a CONNECT, which no route takes
                    return None
                data = self._head_without_offer() + data[stop.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets up its own

    def _head_without_offer(self) -> bytes:
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        fields = [b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([start, *fields, b"", b""])
