"""The modes in which a Forward message carries its entries, each read into one `Message`.

https://github.com/fluent/fluentd/wiki/Forward-Protocol-Specification-v1#event-modes
"""

from itertools import groupby
from typing import Any, NamedTuple

import msgpack
import msgspec

from otelk8s.model.limits import Limits, Refused
from otelk8s.receivers.compression import decompress
from otelk8s.receivers.forward_frames import Frame, malformed
from otelk8s.receivers.msgpack_headers import ARRAYS, STRINGS, array_length, check_values, content_of, new_unpacker
from otelk8s.receivers.shipped import text_of, too_deep

_PAIR = b"\x92"  # the header of an array of two
_NO_OPTION = memoryview(b"\x80")  # an empty map

Options = dict[bytes, Any]


class Message(msgspec.Struct):
    """A message of any mode."""

    tag: str
    entries: bytes | memoryview = b""  # each a `[time, record]`, laid end to end
    count: int = 0
    chunk: bytes | None = None  # the id to acknowledge
    is_logs: bool = True
    array: memoryview | None = None  # the entries as one value, where they came so


class MessageMode(NamedTuple):
    """One record: `["tag", 1441588984, {"log": "a line"}, {"chunk": "id"}]`."""

    time: memoryview
    record: memoryview
    option: memoryview = _NO_OPTION

    def read_into(self, message: Message, options: Options, limits: Limits) -> None:
        time = bytes(self.time)
        if metadata := options.get(b"metadata"):  # Fluent Bit's, which its other modes put beside the time
            time = _PAIR + time + msgpack.packb(metadata, use_bin_type=False)
        message.entries, message.count = _PAIR + time + self.record, 1


class ForwardMode(NamedTuple):
    """An array of entries: `["tag", [[1441588984, {"log": "a line"}], ...], {"chunk": "id"}]`."""

    entries: memoryview
    option: memoryview = _NO_OPTION

    def read_into(self, message: Message, options: Options, limits: Limits) -> None:
        message.array, message.entries = self.entries, content_of(self.entries)
        message.count = array_length(self.entries)


class PackedForwardMode(NamedTuple):
    """Entries end to end in one string, which may be compressed: `["tag", b"...", {"compressed": "gzip"}]`."""

    entries: memoryview
    option: memoryview = _NO_OPTION

    def read_into(self, message: Message, options: Options, limits: Limits) -> None:
        message.entries = content_of(self.entries)
        if (compression := text_of(options.get(b"compressed") or "text")) != "text":
            message.entries = decompress(message.entries, compression, limits.decompressed_bytes)
        unpacker = new_unpacker(message.entries)
        while unpacker.tell() < len(message.entries) and message.count <= limits.message_records:
            if message.entries[unpacker.tell()] not in ARRAYS:
                raise malformed("an entry is not an array")
            unpacker.skip()
            message.count += 1


def _mode_of(elements: Frame) -> MessageMode | ForwardMode | PackedForwardMode:
    """The element after the tag tells the mode."""
    first, *rest = elements
    if first[0] in STRINGS:
        return PackedForwardMode(first, *rest[:1])
    is_time_with_metadata = rest and first[:1] == _PAIR and first[1] not in ARRAYS
    if first[0] in ARRAYS and not is_time_with_metadata:
        return ForwardMode(first, *rest[:1])
    if not rest:
        raise malformed("a time with no record")
    return MessageMode(first, *rest[:2])


def is_compressed(frame: Frame) -> bool:
    """Packed entries that are not compressed start with an array."""
    if len(frame) < 2 or frame[1][0] not in STRINGS:
        return False
    entries = content_of(frame[1])
    return bool(entries) and entries[0] not in ARRAYS


def merged(messages: list[Message]) -> list[Message]:
    """Message mode sends a record at a time. Those of one tag that ask for no ack are read as one chunk."""
    result = []
    for tag, alike in groupby(messages, lambda each: each.tag if each.count == 1 and each.chunk is None else None):
        group = list(alike)
        result += group if tag is None else [Message(tag, b"".join(each.entries for each in group), len(group))]
    return result


def read_message(frame: Frame, limits: Limits) -> Message | None:
    """None for a heartbeat."""
    try:
        return _read_message(frame, limits) if frame else None
    except (RecursionError, msgpack.StackError):
        raise too_deep() from None
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise malformed(str(error) or "its entries end early") from None


def _read_message(frame: Frame, limits: Limits) -> Message:
    tag, *elements = frame
    if not elements or tag[0] not in STRINGS:
        raise malformed("a message is a tag and its entries")
    message = Message(text_of(bytes(content_of(tag))))
    if message.tag == "PING" and len(frame) == 6:
        raise Refused("unauthenticated", "it has a shared_key and this receiver has none")
    mode = _mode_of(elements)
    check_values(mode.option, limits)
    given = msgpack.unpackb(mode.option, raw=True, strict_map_key=False)
    options = given if isinstance(given, dict) else {}
    if isinstance(chunk := options.get(b"chunk"), bytes):
        message.chunk = chunk
    message.is_logs = not options.get(b"fluent_signal")  # Fluent Bit's: 0 for logs, 1 for metrics, 2 for traces
    if message.is_logs:
        mode.read_into(message, options, limits)
    if message.count > limits.message_records:
        raise Refused.past("message_records", limits.message_records)
    return message
