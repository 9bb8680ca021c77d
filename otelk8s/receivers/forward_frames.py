"""Cuts a Forward stream into messages, with no I/O.

A message is one msgpack array: https://github.com/msgpack/msgpack/blob/master/spec.md#formats
"""

from itertools import pairwise

import msgpack

from otelk8s.model.limits import Refused
from otelk8s.receivers.shipped import too_deep

# A msgpack value's first byte names its type. For some types a length follows, and these give that length's size.
_BYTE_LENGTH_SIZES = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}  # bin and str
_EXT_LENGTH_SIZES = {0xC7: 1, 0xC8: 2, 0xC9: 4}
_ITEM_COUNT_SIZES = {0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}  # array and map
_LENGTH_SIZES = _BYTE_LENGTH_SIZES | _EXT_LENGTH_SIZES | _ITEM_COUNT_SIZES
# For the others the first byte gives the size of the rest: fixstr, then the floats, integers and fixext.
_FIXED_SIZES = {0xA0 + size: size for size in range(32)}
_FIXED_SIZES |= zip(range(0xCA, 0xD9), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), strict=True)
ARRAYS = frozenset({*range(0x90, 0xA0), 0xDC, 0xDD})
STRINGS = frozenset({*range(0xA0, 0xC0), *_BYTE_LENGTH_SIZES})
_NIL = 0xC0  # a heartbeat
_TLS_HANDSHAKE = 0x16
_MOST_ELEMENTS = 6  # of a PING
_SMALL_MESSAGE = 32 * 1024

Frame = list[memoryview]  # the elements of one message, still packed; none for a heartbeat


def malformed(what: str) -> Refused:
    return Refused("malformed", f"it is not the Forward protocol: {what}")


def content_of(packed: memoryview) -> memoryview:
    """An array or a string without its header."""
    return packed[1 + _LENGTH_SIZES.get(packed[0], 0) :]


def new_unpacker() -> msgpack.Unpacker:
    return msgpack.Unpacker(max_buffer_size=2**31 - 1, read_size=4096)


class Framer:
    """A message does not say its length, so an unpacker skips through it to find where each element ends."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._unpacker = new_unpacker()
        self._buffer = bytearray()
        self._start = 0  # of the buffer, in the stream
        self._elements = 0  # of the first message in the buffer
        self._cuts: list[int] = []  # where its header ends, and each element that has come
        self._checked = 0  # how far `check_lengths` has read
        self._refusal: Refused | None = None  # kept, since an unpacker that has failed may not fail again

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
            if size > _SMALL_MESSAGE:  # an unpacker never shrinks its buffer
                self._unpacker, self._start = new_unpacker(), -size
        else:
            message = memoryview(self._buffer[:size])
            del self._buffer[:size]
        self._start += size
        cuts, self._cuts, self._checked = self._cuts, [], 0
        return [message[start:end] for start, end in pairwise(cuts)]

    def _find_cuts(self) -> bool:
        """Returns whether the first message in the buffer is whole."""
        unpacker, first = self._unpacker, self._buffer[0]
        if self._refusal:
            raise self._refusal
        if first == _TLS_HANDSHAKE:
            raise malformed("it starts as TLS, which this receiver lacks")
        if first not in ARRAYS and first != _NIL:
            raise malformed("not a msgpack array")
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
        """For a sender that has paused: refuse now if its message promises more than the limit.

        The unpacker does not tell what length it is waiting for, so this reads the headers itself.
        """
        buffer = self._buffer
        while self._checked < len(buffer):
            kind = buffer[self._checked]
            content = self._checked + 1 + _LENGTH_SIZES.get(kind, 0)
            if content > len(buffer):
                break
            length = int.from_bytes(buffer[self._checked + 1 : content], "big")
            if self._checked + length > self.limit:
                raise Refused.past("message_bytes", self.limit)
            if kind in _ITEM_COUNT_SIZES:
                length = 0  # the items have headers of their own
            elif kind in _EXT_LENGTH_SIZES:
                length += 1  # the extension's type
            self._checked = content + length + _FIXED_SIZES.get(kind, 0)
