"""Cuts a Forward stream into messages, with no I/O."""

import msgpack
import msgspec

from otelk8s.model.limits import Limits, Refused
from otelk8s.receivers.compression import decompress
from otelk8s.receivers.shipped import text_of, too_deep

_PARTS = msgspec.msgpack.Decoder(list[msgspec.Raw] | None)
_ARRAYS = frozenset({*range(0x90, 0xA0), 0xDC, 0xDD})
# For a type byte that a length follows: the length's size, and the bytes between it and the payload.
_PAYLOADS = {
    0xC4: (1, 0),
    0xC5: (2, 0),
    0xC6: (4, 0),
    0xD9: (1, 0),
    0xDA: (2, 0),
    0xDB: (4, 0),
    0xC7: (1, 1),
    0xC8: (2, 1),
    0xC9: (4, 1),
}
_FIXED_SIZES = dict(zip(range(0xCA, 0xD9), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), strict=True)) | {
    0xDC: 2,
    0xDE: 2,
}
_STRINGS = frozenset({*range(0xA0, 0xC0), 0xC4, 0xC5, 0xC6, 0xD9, 0xDA, 0xDB})


class Message(msgspec.Struct):
    tag: str
    entries: bytes | memoryview  # laid end to end
    count: int
    chunk: bytes | None = None  # to acknowledge
    is_logs: bool = True


def malformed(what: str) -> Refused:
    return Refused("malformed", f"it is not the Forward protocol: {what}")


class Framer:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._unpacker = msgpack.Unpacker(max_buffer_size=2**31 - 1, read_size=4096)
        self._buffer = bytearray()
        self._start = 0  # of the buffer, in the stream
        self._checked = 0

    @property
    def pending(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes | memoryview) -> None:
        self._buffer += data
        self._unpacker.feed(data)

    def next_frame(self) -> bytearray | None:
        if not self._buffer:
            return None
        if self._buffer[0] not in _ARRAYS and self._buffer[0] != 0xC0:
            raise malformed(
                "it starts as TLS, which this receiver lacks" if self._buffer[0] == 0x16 else "not a msgpack array"
            )
        try:
            self._unpacker.skip()
            size = self._unpacker.tell() - self._start
        except msgpack.OutOfData:
            size = 0
        except msgpack.StackError:
            raise too_deep() from None
        except ValueError:
            raise malformed("not msgpack") from None
        if (size or len(self._buffer)) > self.limit:
            raise Refused.past("message_bytes", self.limit)
        if not size:
            return None
        if size == len(self._buffer):
            frame, self._buffer = self._buffer, bytearray()
            self._unpacker, self._start = msgpack.Unpacker(max_buffer_size=2**31 - 1, read_size=4096), 0
        else:
            frame = self._buffer[:size]
            del self._buffer[:size]
            self._start += size
        self._checked = 0
        return frame

    def check_lengths(self) -> None:
        """For a sender that has paused: refuse now if its message promises more than the limit."""
        buffer, position = self._buffer, self._checked
        while position < len(buffer):
            kind = buffer[position]
            width, extra = _PAYLOADS.get(kind, (4, 0) if kind in (0xDD, 0xDF) else (0, 0))
            if position + width >= len(buffer):
                break
            length = int.from_bytes(buffer[position + 1 : position + 1 + width], "big")
            if position + length > self.limit:
                raise Refused.past("message_bytes", self.limit)
            payload = (
                length + extra
                if kind in _PAYLOADS
                else kind & 0x1F
                if 0xA0 <= kind < 0xC0
                else _FIXED_SIZES.get(kind, 0)
            )
            position += 1 + width + payload
        self._checked = position


def read_message(frame: bytearray, limits: Limits) -> Message | None:
    """None for a heartbeat."""
    try:
        raws = _PARTS.decode(frame)
        return None if raws is None else _read_parts([memoryview(raw) for raw in raws], limits)
    except (RecursionError, msgpack.StackError):
        raise too_deep() from None
    except (msgspec.DecodeError, ValueError, TypeError, msgpack.UnpackException) as error:
        raise malformed(str(error) or "its entries end early") from None


def _read_parts(parts: list[memoryview], limits: Limits) -> Message:
    if len(parts) < 2 or parts[0][0] not in _STRINGS:
        raise malformed("a message is a tag and its entries")
    tag = text_of(msgpack.unpackb(parts[0], raw=True))
    if tag == "PING" and len(parts) == 6:
        raise Refused("unauthenticated", "it has a shared_key and this receiver has none")
    second = parts[1]
    is_list = second[0] in _ARRAYS and not (len(parts) > 2 and _is_time_with_metadata(second))
    single = not is_list and second[0] not in _STRINGS
    if single and len(parts) < 3:
        raise malformed("a time with no record")
    given = msgpack.unpackb(parts[2 + single], raw=True, strict_map_key=False) if len(parts) > 2 + single else None
    options = given if isinstance(given, dict) else {}
    chunk = options.get(b"chunk")
    message = Message(tag, b"", 0, chunk if isinstance(chunk, bytes) else None, not options.get(b"fluent_signal"))
    if not message.is_logs:
        return message
    if single:
        metadata = options.get(b"metadata")
        time = b"\x92" + second + msgpack.packb(metadata, use_bin_type=False) if metadata else second
        message.entries, message.count = b"".join((b"\x92", time, parts[2])), 1
    elif is_list:
        width = {0xDC: 2, 0xDD: 4}.get(second[0], 0)
        message.entries = second[1 + width :]
        message.count = int.from_bytes(second[1 : 1 + width], "big") if width else second[0] - 0x90
    else:
        entries: bytes | memoryview = second[1 + _PAYLOADS.get(second[0], (0, 0))[0] :]
        compression = text_of(options.get(b"compressed") or "text")
        message.entries = (
            entries if compression == "text" else decompress(entries, compression, limits.decompressed_bytes)
        )
        message.count = _count_values(message.entries)
    return message


def _is_time_with_metadata(value: memoryview) -> bool:
    return value[0] == 0x92 and value[1] not in _ARRAYS


def _count_values(entries: bytes | memoryview) -> int:
    unpacker = msgpack.Unpacker(max_buffer_size=len(entries) + 1)
    unpacker.feed(entries)
    count = 0
    while unpacker.tell() < len(entries):
        if entries[unpacker.tell()] not in _ARRAYS:
            raise malformed("an entry is not an array")
        unpacker.skip()
        count += 1
    return count
