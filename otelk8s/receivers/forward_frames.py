"""Cuts a Forward stream into messages, with no I/O."""

from itertools import pairwise

import msgpack
import msgspec

from otelk8s.model.limits import Limits, Refused
from otelk8s.receivers.compression import decompress
from otelk8s.receivers.shipped import text_of, too_deep

_NIL = 0xC0
_MOST_ELEMENTS = 6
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
    array: memoryview | None = None  # the entries as one value, where they came so


def malformed(what: str) -> Refused:
    return Refused("malformed", f"it is not the Forward protocol: {what}")


Frame = list[memoryview]  # the elements of one message; none for a heartbeat


def _unpacker() -> msgpack.Unpacker:
    return msgpack.Unpacker(max_buffer_size=2**31 - 1, read_size=4096)


class Framer:
    """A message does not say its length, so an unpacker skips through it to find where each element ends."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._unpacker = _unpacker()
        self._buffer = bytearray()
        self._start = 0  # of the buffer, in the stream
        self._elements = 0
        self._cuts: list[int] = []
        self._checked = 0
        self._refusal: Refused | None = None  # an unpacker that has failed may not fail again

    @property
    def pending(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes | memoryview) -> None:
        self._buffer += data
        self._unpacker.feed(data)

    def wants_more(self) -> bool:
        """Whether `next_frame` would have neither a frame nor a refusal."""
        try:
            return len(self._buffer) <= self.limit and not self._find_cuts()
        except Refused:
            return False

    def next_frame(self) -> Frame | None:
        whole = bool(self._buffer) and self._find_cuts()
        size = self._cuts[-1] if whole else len(self._buffer)
        if size > self.limit:
            raise Refused.past("message_bytes", self.limit)
        if not whole:
            return None
        if size == len(self._buffer):  # as it is from a sender that waits for its ack, and then nothing is copied
            message, self._buffer = memoryview(self._buffer), bytearray()
            self._unpacker, self._start = _unpacker(), 0
        else:
            message = memoryview(self._buffer[:size])
            del self._buffer[:size]
            self._start += size
        cuts, self._cuts, self._checked = self._cuts, [], 0
        return [message[start:end] for start, end in pairwise(cuts)]

    def _find_cuts(self) -> bool:
        unpacker, first = self._unpacker, self._buffer[0]
        if self._refusal:
            raise self._refusal
        if first not in _ARRAYS and first != _NIL:
            raise malformed("it starts as TLS, which this receiver lacks" if first == 0x16 else "not a msgpack array")
        try:
            if not self._cuts:
                self._elements = (unpacker.skip() or 0) if first == _NIL else unpacker.read_array_header()
                self._cuts.append(unpacker.tell() - self._start)
            if self._elements > _MOST_ELEMENTS:
                raise malformed(f"a message of {self._elements} elements")
            while len(self._cuts) <= self._elements:
                unpacker.skip()
                self._cuts.append(unpacker.tell() - self._start)
        except msgpack.OutOfData:
            return False
        except ValueError as error:
            self._refusal = too_deep() if isinstance(error, msgpack.StackError) else malformed("not msgpack")
            raise self._refusal from None
        return True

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


def read_message(frame: Frame, limits: Limits) -> Message | None:
    """None for a heartbeat."""
    try:
        return _read_parts(frame, limits) if frame else None
    except (RecursionError, msgpack.StackError):
        raise too_deep() from None
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise malformed(str(error) or "its entries end early") from None


def _read_parts(parts: Frame, limits: Limits) -> Message:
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
        message.array, message.entries = second, second[1 + width :]
        message.count = int.from_bytes(second[1 : 1 + width], "big") if width else second[0] - 0x90
    else:
        entries: bytes | memoryview = second[1 + _PAYLOADS.get(second[0], (0, 0))[0] :]
        compression = text_of(options.get(b"compressed") or "text")
        message.entries = (
            entries if compression == "text" else decompress(entries, compression, limits.decompressed_bytes)
        )
        message.count = _count_values(message.entries, limits.message_records + 1)
    if message.count > limits.message_records:
        raise Refused.past("message_records", limits.message_records)
    return message


def _is_time_with_metadata(value: memoryview) -> bool:
    return value[0] == 0x92 and value[1] not in _ARRAYS


def _count_values(entries: bytes | memoryview, most: int) -> int:
    unpacker = msgpack.Unpacker(max_buffer_size=len(entries) + 1)
    unpacker.feed(entries)
    count = 0
    while unpacker.tell() < len(entries) and count < most:
        if entries[unpacker.tell()] not in _ARRAYS:
            raise malformed("an entry is not an array")
        unpacker.skip()
        count += 1
    return count
