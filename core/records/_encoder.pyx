# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Arrow buffers to framed tf.train.Example records, without the GIL.

A first pass checks every offset and measures each record; the second writes into a buffer of that size.
"""

from libc.math cimport fabs, isfinite, pow
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from "mixing.h" nogil:
    uint64_t absorb(uint64_t, const uint8_t *, int64_t)

cdef extern from "crc32c.h" nogil:
    void crc_set_up()
    uint32_t crc_masked(const uint8_t *, size_t)

cdef extern from * nogil:
    int __builtin_clzll(unsigned long long)

crc_set_up()

cdef enum:
    # The field numbers of tf.train.Feature.
    BYTES = 1
    FLOAT = 2
    INT64 = 3
    # Short keys and values are copied this many bytes at once, so buffers that are written have this much spare.
    STRIDE = 16
    # While a key and its one value are shorter than this, every length around them fits one byte.
    SHORT = 123
    TILE = 64

cdef struct Column:
    int kind
    const uint8_t *key          # the map entry's key field, and the tag of its value field
    int64_t key_size
    const uint8_t *valid        # one bit a row, or NULL
    int64_t first_bit
    const int64_t *lists        # offsets into the values, or NULL for one value a row
    const uint8_t *values
    int64_t values_size
    const int32_t *narrow       # the offsets of byte strings, in one of two widths
    const int64_t *wide
    int64_t count


cdef inline int64_t varint_size(uint64_t value) noexcept nogil:
    return ((63 - __builtin_clzll(value | 1)) * 9 + 73) >> 6


cdef inline int64_t field_size(int64_t body) noexcept nogil:
    return 1 + varint_size(body) + body


cdef inline uint8_t *put_varint(uint8_t *out, uint64_t value) noexcept nogil:
    while value >= 128:
        out[0] = <uint8_t>value | 128
        value >>= 7
        out += 1
    out[0] = <uint8_t>value
    return out + 1


cdef inline uint8_t *put_field(uint8_t *out, int number, int64_t body) noexcept nogil:
    out[0] = number << 3 | 2
    return put_varint(out + 1, body)


cdef inline bint is_present(const Column *column, int64_t row) noexcept nogil:
    row += column.first_bit
    return column.valid == NULL or column.valid[row >> 3] >> (row & 7) & 1


cdef inline int64_t first_value(const Column *column, int64_t row) noexcept nogil:
    return row if column.lists == NULL else column.lists[row]


cdef inline int64_t string_start(const Column *column, int64_t index) noexcept nogil:
    return column.narrow[index] if column.narrow != NULL else column.wide[index]


cdef inline int64_t int_at(const Column *column, int64_t index) noexcept nogil:
    cdef int64_t value
    memcpy(&value, column.values + 8 * index, 8)
    return value


cdef inline int64_t values_size(const Column *column, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t size = 0, i
    if column.kind == FLOAT:
        return 4 * (stop - start)
    if column.kind == INT64:
        for i in range(start, stop):
            size += varint_size(int_at(column, i))
    else:
        for i in range(start, stop):
            size += field_size(string_start(column, i + 1) - string_start(column, i))
    return size


cdef inline int64_t list_size(const Column *column, int64_t values) noexcept nogil:
    """Numbers are packed into one field, which an empty list leaves out."""
    return values if column.kind == BYTES or values == 0 else field_size(values)


cdef bint is_sound(const Column *column, int64_t rows) noexcept nogil:
    cdef int64_t i
    cdef bint falls = False
    if column.lists == NULL:
        if column.count < rows:
            return False
    else:
        for i in range(rows):
            falls |= column.lists[i] > column.lists[i + 1]
        if column.lists[0] < 0 or column.lists[rows] > column.count:
            return False
    if column.kind == BYTES:
        for i in range(column.count):
            falls |= string_start(column, i) > string_start(column, i + 1)
        if string_start(column, 0) < 0 or string_start(column, column.count) > column.values_size:
            return False
    return not falls


cdef inline int64_t any_size(const Column *column, int64_t row) noexcept nogil:
    cdef int64_t size = values_size(column, first_value(column, row), first_value(column, row + 1))
    size = field_size(list_size(column, size))
    return field_size(column.key_size + varint_size(size) + size)


cdef inline int64_t single_size(const Column *column, int kind, int64_t row) noexcept nogil:
    if kind == BYTES:
        return string_start(column, row + 1) - string_start(column, row)
    return varint_size(int_at(column, row)) if kind == INT64 else 4


cdef inline void measure_singles(const Column *shared, int kind, int64_t rows, int64_t *sizes) noexcept nogil:
    """Which values are missing cannot be predicted, so neither this nor `put_singles` branches on it."""
    cdef Column column = shared[0]  # a local, so that stores cannot alias it
    cdef int64_t row, size
    for row in range(rows):
        size = column.key_size + single_size(&column, kind, row)
        size = size + 7 if size < SHORT else any_size(shared, row)
        sizes[row] += size & -<int64_t>is_present(&column, row)


cdef void measure(const Column *column, int64_t rows, int64_t *sizes) noexcept nogil:
    cdef int64_t row
    if column.lists != NULL:
        for row in range(rows):
            if is_present(column, row):
                sizes[row] += any_size(column, row)
    elif column.kind == BYTES:
        measure_singles(column, BYTES, rows, sizes)
    elif column.kind == INT64:
        measure_singles(column, INT64, rows, sizes)
    else:
        measure_singles(column, FLOAT, rows, sizes)


cdef inline void put_singles(
    const Column *shared, int kind, int64_t first, int count, uint8_t **cursors
) noexcept nogil:
    cdef Column column = shared[0]
    cdef uint8_t nowhere[SHORT + 4 * STRIDE]
    cdef uint8_t *out
    cdef int64_t i, row, size, start
    cdef uint64_t word, present
    for i in range(count):
        row = first + i
        size = single_size(&column, kind, row)
        present = -<uint64_t>is_present(&column, row)
        if column.key_size + size >= SHORT:
            if present:
                cursors[i] = put_any(cursors[i], shared, row)
            continue
        out = <uint8_t *>(<uintptr_t>cursors[i] & present | <uintptr_t>nowhere & ~present)
        cursors[i] += (column.key_size + size + 7) & present
        out[0] = 0x0A
        out[1] = column.key_size + size + 5
        memcpy(out + 2, column.key, STRIDE)
        if column.key_size > STRIDE:
            memcpy(out + 2, column.key, column.key_size)
        out += 2 + column.key_size
        # The lengths of the Feature, of its list and of the value, with the two tags between them.
        word = <uint64_t>size * 0x0100010001ULL + (0x0A020004 | (kind << 3 | 2) << 8)
        memcpy(out, &word, 8)
        out += 5
        if kind == FLOAT:
            memcpy(out, column.values + 4 * row, 4)
        elif kind == BYTES:
            start = string_start(&column, row)
            if size <= STRIDE and start + STRIDE <= column.values_size:
                memcpy(out, column.values + start, STRIDE)
            elif size:
                memcpy(out, column.values + start, size)
        elif size <= 8:
            word = int_at(&column, row)
            word = word & 0xFFFFFFFULL | (word & 0xFFFFFFF0000000ULL) << 4
            word = word & 0x3FFF00003FFFULL | (word & 0x0FFFC0000FFFC000ULL) << 2
            word = word & 0x007F007F007F007FULL | (word & 0x3F803F803F803F80ULL) << 1
            word |= 0x0080808080808080ULL >> (64 - 8 * size)
            memcpy(out, &word, 8)
        else:
            put_varint(out, int_at(&column, row))


cdef uint8_t *put_varints(uint8_t *out, Column column, int64_t start, int64_t stop) noexcept nogil:
    """The length of an id cannot be predicted, so up to three bytes are written with no branch. A word may spill."""
    cdef uint64_t value
    cdef uint32_t word, second, third
    cdef int64_t i
    for i in range(start, stop):
        value = int_at(&column, i)
        if value >> 21:
            out = put_varint(out, value)
            continue
        second, third = value > 0x7F, value > 0x3FFF
        word = (value & 0x7F) | (value & 0x3F80) << 1 | (value & 0x1FC000) << 2 | second << 7 | third << 15
        memcpy(out, &word, 4)
        out += 1 + second + third
    return out


cdef uint8_t *put_any(uint8_t *out, const Column *column, int64_t row) noexcept nogil:
    cdef int64_t start, stop, i, size
    start, stop = first_value(column, row), first_value(column, row + 1)
    cdef int64_t values = values_size(column, start, stop)
    cdef int64_t feature = field_size(list_size(column, values))
    out = put_field(out, 1, column.key_size + varint_size(feature) + feature)
    memcpy(out, column.key, column.key_size)
    out = put_varint(out + column.key_size, feature)
    out = put_field(out, column.kind, list_size(column, values))
    if start == stop:
        return out
    if column.kind == BYTES:
        for i in range(start, stop):
            size = string_start(column, i + 1) - string_start(column, i)
            out = put_field(out, 1, size)
            if size:
                memcpy(out, column.values + string_start(column, i), size)
            out += size
        return out
    out = put_field(out, 1, values)
    if column.kind == FLOAT:
        memcpy(out, column.values + 4 * start, values)
        return out + values
    return put_varints(out, column[0], start, stop)


cdef void write(
    const Column *columns, int width, int64_t rows, const int64_t *sizes, const int64_t *ends, uint8_t *out
) noexcept nogil:
    """A tile of rows at a time, a column at a time. What spills over a record's end falls on framing, which is last."""
    cdef uint8_t *cursors[TILE]
    cdef const Column *column
    cdef int64_t first = 0, length
    cdef int c, i, count
    cdef uint32_t crc
    while first < rows:
        count = min(rows - first, TILE)
        # Scattered stores would each wait for their line of memory; one sweep brings them all into the cache.
        memset(out + ends[first], 0, min(ends[first + count] - ends[first], 1 << 16))
        for i in range(count):
            cursors[i] = put_field(out + ends[first + i] + 12, 1, sizes[first + i])
        for c in range(width):
            column = &columns[c]
            if column.lists != NULL:
                for i in range(count):
                    if is_present(column, first + i):
                        cursors[i] = put_any(cursors[i], column, first + i)
            elif column.kind == BYTES:
                put_singles(column, BYTES, first, count, cursors)
            elif column.kind == INT64:
                put_singles(column, INT64, first, count, cursors)
            else:
                put_singles(column, FLOAT, first, count, cursors)
        for i in range(count):
            length = field_size(sizes[first + i])
            memcpy(out + ends[first + i], &length, 8)
            crc = crc_masked(<const uint8_t *>&length, 8)
            memcpy(out + ends[first + i] + 8, &crc, 4)
            crc = crc_masked(cursors[i] - length, length)
            memcpy(cursors[i], &crc, 4)
        first += count


cdef const uint8_t *address(object array, int64_t at_least) except? NULL:
    cdef const uint8_t[::1] view = array.view(np.uint8)
    if view.shape[0] < at_least:
        raise ValueError("a column's buffer is shorter than its rows need")
    return &view[0] if view.shape[0] else NULL


cdef bytes key_field(bytes name):
    cdef uint8_t head[11]
    return head[: put_field(head, 1, len(name)) - head] + name + b"\x12"


cdef int describe(Column *column, object buffers, int64_t rows, list alive) except -1:
    key = key_field(buffers.name)
    alive.append(key + bytes(STRIDE))
    column.key = <bytes>alive[len(alive) - 1]
    column.key_size = len(key)
    column.kind = {"bytes": BYTES, "float": FLOAT, "int64": INT64}[buffers.type]
    column.values = address(buffers.values, 0)
    column.values_size = buffers.values.nbytes
    if buffers.valid is not None:
        if not 0 <= buffers.first_bit < 1 << 60:
            raise ValueError("a column starts outside its validity bits")
        column.first_bit = buffers.first_bit
        column.valid = address(buffers.valid, (column.first_bit + rows + 7) // 8)
    if buffers.lists is not None:
        column.lists = <const int64_t *>address(buffers.lists, 8 * (rows + 1))
    if column.kind != BYTES:
        column.count = column.values_size // (4 if column.kind == FLOAT else 8)
        return 0
    column.count = len(buffers.strings) - 1
    if buffers.strings.dtype == np.int32:
        column.narrow = <const int32_t *>address(buffers.strings, 4 * max(1, column.count + 1))
    else:
        column.wide = <const int64_t *>address(buffers.strings, 8 * max(1, column.count + 1))
    return 0


def encode(list described, int64_t rows):
    cdef int width = len(described), c
    cdef bint sound = True
    cdef int64_t row
    cdef list alive = []
    offsets = np.zeros(rows + 1, np.int64)
    cdef int64_t[::1] ends = offsets, sizes = np.zeros(rows + 1, np.int64)
    cdef uint8_t[::1] out
    cdef Column *columns = <Column *>calloc(width + 1, sizeof(Column))
    if columns == NULL:
        raise MemoryError
    try:
        for c in range(width):
            describe(&columns[c], described[c], rows, alive)
        with nogil:
            for c in range(width):
                sound = is_sound(&columns[c], rows)
                if not sound:
                    break
                measure(&columns[c], rows, &sizes[0])
            for row in range(rows):
                ends[row + 1] = ends[row] + 16 + field_size(sizes[row])
        if not sound:
            raise ValueError(f"the offsets of column {described[c].name!r} lie outside its values")
        data = np.empty(ends[rows] + STRIDE, np.uint8)
        out = data
        with nogil:
            write(columns, width, rows, &sizes[0], &ends[0], &out[0])
    finally:
        free(columns)
    return data[: ends[rows]], offsets


def add_hashes(object buffers, uint64_t salt, uint64_t[::1] hashes):
    cdef int64_t rows = hashes.shape[0], row, i, start, stop, width
    cdef uint64_t state
    cdef list alive = []
    cdef Column column = Column(0, NULL, 0, NULL, 0, NULL, NULL, 0, NULL, NULL, 0)
    describe(&column, buffers, rows, alive)
    if not is_sound(&column, rows):
        raise ValueError(f"the offsets of column {buffers.name!r} lie outside its values")
    width = 4 if column.kind == FLOAT else 8
    with nogil:
        for row in range(rows):
            if not is_present(&column, row):
                continue
            start, stop = first_value(&column, row), first_value(&column, row + 1)
            state = salt
            for i in range(start, stop):
                if column.kind == BYTES:
                    width = string_start(&column, i + 1) - string_start(&column, i)
                    state = absorb(state, column.values + string_start(&column, i), width)
                else:
                    state = absorb(state, column.values + width * i, width)
            hashes[row] += state


cdef double tens[128]
for _power in range(128):
    tens[_power] = pow(10, _power - 64)


cdef inline bint keeps_digits(double value) noexcept nogil:
    """Whether its float32, rounded to as many digits as it has, is the value again."""
    cdef double narrow = <float>value, size = fabs(value), scale, digits
    cdef int64_t bits, power, more
    if narrow == value or not isfinite(value):
        return True
    if not 1e-45 < size < 3.5e38:
        return False
    memcpy(&bits, &size, 8)
    # 1233 / 4096 is log10(2), so this is the power of the first digit or one less.
    power = (((bits >> 52) - 1023) * 1233) >> 12
    for more in range(5, 10):
        scale = tens[64 + more - power]
        digits = <double><int64_t>(size * scale + 0.5)
        if digits < 1e9 and fabs(digits - size * scale) <= digits * 1e-15:
            if fabs(digits - fabs(narrow) * scale) <= 0.5:
                return True
    return False


def loses_digits(const double[::1] values):
    cdef Py_ssize_t i
    cdef bint kept = True
    with nogil:
        for i in range(values.shape[0]):
            kept = keeps_digits(values[i])
            if not kept:
                break
    return not kept
