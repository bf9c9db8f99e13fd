# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Hash tables of byte strings, to count them and to find their ids, without the GIL.

A string of up to 8 bytes lies in its slot, so that finding it takes one access to memory.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

import numpy as np

cdef extern from "mixing.h" nogil:
    uint64_t mix(uint64_t)
    uint64_t absorb(uint64_t, const uint8_t *, int64_t)

cdef extern from * nogil:
    void __builtin_prefetch(const void *)

MOST_VALUES = (1 << 28) - 2

cdef enum:
    LONG = 9
    AHEAD = 32

cdef packed struct Slot:
    uint64_t word               # a short string itself, or the hash of a long one
    uint32_t tag                # its number plus one, and in the low 4 bits its size, or LONG

cdef struct Text:
    const uint8_t *at
    int64_t size

cdef struct Column:
    const int64_t *offsets
    const uint8_t *data
    const uint8_t *valid        # NULL if all are
    int64_t first_bit
    int64_t rows


cdef inline uint64_t word_of(Text text) noexcept nogil:
    cdef uint64_t word = 0
    if text.size == 8:
        memcpy(&word, text.at, 8)
    elif text.size > 8:
        word = absorb(0, text.at, text.size)
    else:
        while text.size:
            text.size -= 1
            word = word << 8 | text.at[text.size]
    return word


cdef inline Text text_at(const Column *column, int64_t row) noexcept nogil:
    """A missing one is empty."""
    cdef int64_t bit = column.first_bit + row, size = column.offsets[row + 1] - column.offsets[row]
    if column.valid != NULL:
        size *= column.valid[bit >> 3] >> (bit & 7) & 1
    return Text(column.data + column.offsets[row], size)


cdef int open_column(Column *column, tuple buffers) except -1:
    cdef const int64_t[::1] offsets = buffers[0]
    cdef const uint8_t[::1] data = buffers[1], valid = buffers[2]
    cdef int64_t row, rows = offsets.shape[0] - 1, first_bit = buffers[3]
    cdef bint sound = rows >= 0 and first_bit >= 0 and offsets[0] >= 0 and offsets[rows] <= data.shape[0]
    for row in range(rows):
        sound &= offsets[row] <= offsets[row + 1]
    if not sound or (valid is not None and 8 * valid.shape[0] < first_bit + rows):
        raise ValueError("the strings lie outside their data")
    column[0] = Column(&offsets[0], &data[0], NULL, first_bit, rows)
    if valid is not None:
        column.valid = &valid[0]
    return 0


cdef class _Table:
    """It points into the strings that it is given."""

    cdef Slot *slots
    cdef Text *texts
    cdef int64_t *counts
    cdef uint64_t capacity
    cdef int64_t size

    cdef int make_room(self, int64_t most) except -1:
        if most > MOST_VALUES:
            raise MemoryError
        self.capacity = most + most // 2 + 1
        self.slots = <Slot *>calloc(self.capacity, sizeof(Slot))
        self.texts = <Text *>calloc(most + 1, sizeof(Text))
        self.counts = <int64_t *>calloc(most + 1, 8)
        if self.slots == NULL or self.texts == NULL or self.counts == NULL:
            raise MemoryError
        return 0

    def __dealloc__(self):
        free(self.slots)
        free(self.texts)
        free(self.counts)


cdef inline Slot *home(_Table table, uint64_t word) noexcept nogil:
    return table.slots + ((mix(word) & 0xFFFFFFFFULL) * table.capacity >> 32)


cdef inline Slot *slot_of(_Table table, Text text, uint64_t word, Slot *slot) noexcept nogil:
    """Its own, or the free one that it would get."""
    cdef uint32_t size = min(text.size, <int64_t>LONG)
    cdef Text *other
    while slot.tag:
        if slot.word == word and slot.tag & 15 == size:
            if size < LONG:
                break
            other = &table.texts[(slot.tag >> 4) - 1]
            if other.size == text.size and memcmp(other.at, text.at, text.size) == 0:
                break
        slot += 1
        if slot == table.slots + table.capacity:
            slot = table.slots
    return slot


cdef inline void add(_Table table, Text text, int64_t count) noexcept nogil:
    cdef uint64_t word = word_of(text)
    cdef Slot *slot = slot_of(table, text, word, home(table, word))
    if not slot.tag:
        table.texts[table.size] = text
        table.size += 1
        slot.word, slot.tag = word, table.size << 4 | min(text.size, <int64_t>LONG)
    table.counts[(slot.tag >> 4) - 1] += count


cdef inline int64_t put_varint(uint8_t *out, uint64_t value) noexcept nogil:
    """Only measures it if `out` is NULL."""
    cdef int64_t size = 0
    while True:
        if out != NULL:
            out[size] = value & 127 | (value > 127) << 7
        size, value = size + 1, value >> 7
        if not value:
            return size


cdef inline bint take_entry(Text *rest, Text *text, int64_t *count) noexcept nogil:
    cdef uint64_t numbers[2]
    cdef int i, shift
    cdef bint more
    for i in range(2):
        numbers[i] = shift = 0
        while True:
            if not rest.size or shift > 56:
                return False
            numbers[i] |= <uint64_t>(rest.at[0] & 127) << shift
            more = rest.at[0] > 127
            rest.at, rest.size, shift = rest.at + 1, rest.size - 1, shift + 7
            if not more:
                break
    if numbers[1] > <uint64_t>rest.size:
        return False
    count[0], text[0] = numbers[0], Text(rest.at, numbers[1])
    rest.at, rest.size = rest.at + text.size, rest.size - text.size
    return True


def count(tuple buffers, uint32_t parts):
    cdef Column column
    open_column(&column, buffers)
    cdef _Table table = _Table()
    table.make_room(column.rows)
    cdef int64_t i
    cdef Text text
    cdef uint8_t *at
    offsets = np.zeros(max(parts, 1) + 1, np.int64)
    cdef int64_t[::1] ends = offsets, part = np.empty(column.rows + 1, np.int64)
    with nogil:
        for i in range(column.rows):
            text = text_at(&column, i)
            if text.size:
                add(table, text, 1)
        for i in range(table.size):
            text = table.texts[i]
            part[i] = (mix(word_of(text)) >> 32) * parts >> 32
            ends[part[i] + 1] += put_varint(NULL, table.counts[i]) + put_varint(NULL, text.size) + text.size
    offsets = np.cumsum(offsets)
    ends, data = offsets.copy(), np.empty(offsets[len(offsets) - 1] + 1, np.uint8)
    cdef uint8_t[::1] out = data
    with nogil:
        for i in range(table.size):
            text, at = table.texts[i], &out[ends[part[i]]]
            at += put_varint(at, table.counts[i])
            at += put_varint(at, text.size)
            memcpy(at, text.at, text.size)
            ends[part[i]] = at + text.size - &out[0]
    return offsets, data


def merge(const uint8_t[::1] entries):
    cdef Text text, rest = Text(&entries[0], entries.shape[0])
    cdef int64_t i, times, most = 0
    with nogil:
        while rest.size and take_entry(&rest, &text, &times):
            most += 1
    if rest.size:
        raise ValueError("the counts are damaged")
    cdef _Table table = _Table()
    table.make_room(most)
    rest = Text(&entries[0], entries.shape[0])
    with nogil:
        while take_entry(&rest, &text, &times):
            add(table, text, times)
    offsets, counts = np.zeros(table.size + 1, np.int64), np.empty(table.size, np.int64)
    cdef int64_t[::1] ends = offsets, totals = counts
    for i in range(table.size):
        ends[i + 1], totals[i] = ends[i] + table.texts[i].size, table.counts[i]
    data = np.empty(ends[table.size] + 1, np.uint8)
    cdef uint8_t[::1] out = data
    with nogil:
        for i in range(table.size):
            memcpy(&out[ends[i]], table.texts[i].at, table.texts[i].size)
    return offsets, data, counts


cdef class Dictionary(_Table):
    cdef object _buffers

    def __cinit__(self, tuple buffers):
        cdef Column column
        open_column(&column, buffers)
        self.make_room(column.rows)
        cdef int64_t row, longest = 0
        with nogil:
            for row in range(column.rows):
                if row + AHEAD < column.rows:
                    __builtin_prefetch(home(self, word_of(text_at(&column, row + AHEAD))))
                add(self, text_at(&column, row), 0)
                longest = max(longest, column.offsets[row + 1] - column.offsets[row])
        if self.size < column.rows:
            raise ValueError("a value comes twice")
        free(self.counts)
        self.counts, self._buffers = NULL, buffers
        if longest < LONG:
            free(self.texts)
            self.texts, self._buffers = NULL, None

    def find(self, tuple buffers, int64_t otherwise):
        cdef Column column
        open_column(&column, buffers)
        result = np.empty(column.rows, np.int64)
        cdef int64_t[::1] ids = result
        cdef int64_t i, start = 0, unknown = 0, missing = 0
        cdef Text texts[AHEAD]
        cdef uint64_t words[AHEAD]
        cdef Slot *homes[AHEAD]
        cdef uint32_t tag
        with nogil:
            while start < column.rows:
                for i in range(min(<int64_t>AHEAD, column.rows - start)):
                    texts[i] = text_at(&column, start + i)
                    words[i] = word_of(texts[i])
                    homes[i] = home(self, words[i])
                    __builtin_prefetch(homes[i])
                for i in range(min(<int64_t>AHEAD, column.rows - start)):
                    tag = slot_of(self, texts[i], words[i], homes[i]).tag
                    ids[start + i] = <int64_t>(tag >> 4) - 1 if tag else otherwise
                    missing += texts[i].size == 0
                    unknown += (tag == 0) & (texts[i].size > 0)
                start += AHEAD
        return result, unknown, missing
