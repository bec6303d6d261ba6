"""Splitting a byte stream into server-sent events."""

from codecs import BOM_UTF8


class EventSplitter:
    """Splits bytes, where only CR and LF end a line. `str.splitlines` also splits at U+2028."""

    def __init__(self) -> None:
        self.buffered_bytes = 0  # Bytes received since the last event.
        self._partial_line: list[bytes] = []
        self._is_after_cr = False
        self._data_lines: list[bytes] = []
        self._non_event_lines: list[bytes] = []

    def feed_chunk(self, chunk: bytes) -> list[bytes]:
        """Return the data of each event that `chunk` completes."""
        self.buffered_bytes += len(chunk)
        if self._is_after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._is_after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        remainder = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial_line:
            lines[0] = b"".join([*self._partial_line, lines[0]])
            self._partial_line.clear()
        if remainder:
            self._partial_line.append(remainder)

        events = []
        for line in lines:
            if line:
                name, _, value = line.removeprefix(BOM_UTF8).partition(b":")
                if name == b"data":
                    self._data_lines.append(value.strip())
                elif name not in (b"", b"event", b"id", b"retry"):
                    self._non_event_lines.append(line)
            elif self._data_lines:
                events.append(b"\n".join(self._data_lines))
                self._data_lines.clear()
                self._non_event_lines.clear()
                self.buffered_bytes = 0
        return events

    def close(self) -> list[bytes]:
        """Return any unterminated event and trailing non-SSE text, such as a plain JSON body."""
        events = self.feed_chunk(b"\n\n\n")
        if self._non_event_lines:
            events.append(b"\n".join(self._non_event_lines).strip())
        return events
