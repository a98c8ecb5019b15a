"""Thrift's compact form, as far as Parquet's footer and page headers use it."""

from typing import Any

TRUE, FALSE, I8, I16, I32, I64, DOUBLE, BINARY, LIST, STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12

# By field number and type, since Thrift passes over a field of the wrong type.
Struct = dict[tuple[int, int], Any]

_SKIPPED_BYTES = {TRUE: 1, FALSE: 1, I8: 1, DOUBLE: 8}
_BITS = {I16: 16, I32: 32, I64: 64}


class ThriftReader:
    """Keeps integers, lists and structs. Raises ValueError or IndexError on damage."""

    def __init__(self, data: memoryview, position: int = 0) -> None:
        if position < 0:
            raise ValueError("an offset is negative")
        self._data = data
        self.position = position

    def struct(self) -> Struct:
        fields: Struct = {}
        previous = 0
        while mark := self._byte():
            kind = mark & 15
            number = previous + (mark >> 4) if mark >> 4 else self._value(I16)
            if not previous < number < 1 << 15:
                raise ValueError("fields are out of order")
            # A field's truth is in its type.
            if kind > FALSE:
                fields[number, kind] = self._value(kind)
            previous = number
        return fields

    def _value(self, kind: int) -> Any:
        if kind in _BITS:
            zigzag = self._varint() % (1 << _BITS[kind])
            return zigzag >> 1 ^ -(zigzag & 1)
        if kind == STRUCT:
            return self.struct()
        if kind == LIST:
            mark = self._byte()
            length = self._varint() if mark >> 4 == 15 else mark >> 4
            if length > len(self._data) - self.position:
                raise ValueError("a list is longer than the file")
            return [self._value(mark & 15) for _ in range(length)]
        size = self._varint() if kind == BINARY else _SKIPPED_BYTES.get(kind)
        if size is None:
            raise ValueError("a field is of an unknown type")
        self.position += size
        return None

    def _byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise ValueError("a number has no end")
