# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Framed tf.train.Example records to Arrow buffers, and features swapped within them, without the GIL.

Every length is checked against the message that holds it. What is valid but rare is left to protobuf.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy

import numpy as np

cdef extern from "mixing.h" nogil:
    uint64_t absorb(uint64_t, const uint8_t *, int64_t)

cdef extern from "crc32c.h" nogil:
    void crc_set_up()
    uint32_t crc_masked(const uint8_t *, size_t)

crc_set_up()

cdef enum:
    # The field numbers of tf.train.Feature.
    BYTES = 1
    FLOAT = 2
    INT64 = 3
    # Wire types.
    VARINT = 0
    DELIMITED = 2
    FIXED32 = 5
    MOST_COLUMNS = 4096
    SLOTS = 8192

cdef struct Span:
    const uint8_t *at
    const uint8_t *end

cdef struct Entry:
    Span whole
    Span key
    Span values
    int kind                    # 0 if the feature names none

cdef struct Buffer:
    uint8_t *data
    int64_t size
    int64_t room

cdef struct Column:
    Span name
    int kind
    int64_t last_row
    int64_t count
    int32_t follower            # the position of the column that last came after it
    bint wanted
    uint64_t salt
    uint64_t total              # of its hashes
    int64_t *lengths            # of each row's list, plus one; 0 where the row has none
    Buffer values
    Buffer strings              # where each byte string ends

cdef struct Table:
    Column *columns
    int32_t *slots              # a column's position plus one, by the hash of its name
    int width
    bint fixed                  # no more columns are wanted
    int64_t rows
    uint64_t *hashes            # of each row, or NULL


cdef inline bint take_varint(Span *span, uint64_t *value) noexcept nogil:
    cdef int shift = 0
    cdef uint64_t total = 0
    while span.at < span.end and shift < 70:
        total |= <uint64_t>(span.at[0] & 127) << shift
        span.at += 1
        if span.at[-1] < 128:
            value[0] = total
            return True
        shift += 7
    return False


cdef inline int take_field(Span *span, Span *body) noexcept nogil:
    """The number of the next field, which must have a length; 0 for anything else."""
    cdef uint64_t size
    if span.end - span.at < 2 or span.at[0] & 0x87 != DELIMITED:
        return 0
    cdef int number = span.at[0] >> 3
    span.at += 1
    if not take_varint(span, &size) or size > <uint64_t>(span.end - span.at):
        return 0
    body.at = span.at
    span.at += size
    body.end = span.at
    return number


cdef inline bint take_entry(Span *features, Entry *entry) noexcept nogil:
    cdef Span body, field
    cdef int number
    cdef const uint8_t *at = features.at
    cdef int64_t rest
    entry.whole.at = at
    # Most entries are under 128 bytes, with the key first and one list: each length is one byte.
    if features.end - at >= 8 and at[0] == 10 and at[1] < 128 and at[2] == 10 and at[1] <= features.end - at - 2:
        rest = at[1] - at[3] - 6
        entry.key = Span(at + 4, at + 4 + at[3] * (rest >= 0))
        at = entry.key.end
        if rest >= 0 and at[0] == 18 and at[1] == rest + 2 and at[3] == rest and at[2] in (10, 18, 26):
            entry.kind, entry.values = at[2] >> 3, Span(at + 4, at + 4 + rest)
            features.at = entry.whole.end = entry.values.end
            return True
    if take_field(features, &body) != 1:
        return False
    entry.whole.end = features.at
    entry.key.at = entry.key.end = entry.values.at = entry.values.end = body.at
    entry.kind = 0
    while body.at < body.end:
        number = take_field(&body, &field)
        if number == 1:
            entry.key = field
        elif number != 2 or entry.kind:
            return False
        elif field.at < field.end:
            entry.kind = take_field(&field, &entry.values)
            if not BYTES <= entry.kind <= INT64 or field.at < field.end:
                return False
    return True


cdef inline bint same(Span one, Span other) noexcept nogil:
    cdef int64_t i, size = one.end - one.at
    if size != other.end - other.at:
        return False
    if size > 8:
        return memcmp(one.at, other.at, size) == 0
    for i in range(size):
        if one.at[i] != other.at[i]:
            return False
    return True


cdef inline bint reserve(Buffer *buffer, int64_t more) noexcept nogil:
    cdef uint8_t *data
    if buffer.size + more > buffer.room:
        data = <uint8_t *>realloc(buffer.data, 2 * (buffer.size + more) + 256)
        if data == NULL:
            return False
        buffer.data, buffer.room = data, 2 * (buffer.size + more) + 256
    return True


cdef inline bint append(Buffer *buffer, const void *data, int64_t size) noexcept nogil:
    if not reserve(buffer, size):
        return False
    if size:
        memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size
    return True


cdef inline int32_t *slot_of(Table *table, Span name) noexcept nogil:
    cdef uint32_t code = 0
    cdef int64_t i
    for i in range(name.end - name.at):
        code = (code ^ name.at[i]) * <uint32_t>0x9E3779B1U
    code = code >> 19
    while table.slots[code] and not same(table.columns[table.slots[code] - 1].name, name):
        code = (code + 1) % SLOTS
    return &table.slots[code]


cdef bint add_column(Table *table, int32_t *slot, Span name) noexcept nogil:
    if table.width == MOST_COLUMNS:
        return False
    cdef Column *column = &table.columns[table.width]
    column.name, column.last_row, column.wanted = name, -1, not table.fixed
    column.salt = absorb(0, name.at, name.end - name.at)
    table.width += 1
    slot[0] = table.width
    if column.wanted:
        column.lengths = <int64_t *>calloc(table.rows + 1, 8)
    return column.lengths != NULL or not column.wanted


cdef inline bint take_values(Span *values, int kind, Span *body) noexcept nogil:
    """Numbers are packed into fields with a length, or have a field each."""
    cdef uint64_t number
    if values.at[0] == 8 | VARINT and kind == INT64:
        body.at = values.at = values.at + 1
        if not take_varint(values, &number):
            return False
        body.end = values.at
    elif values.at[0] == 8 | FIXED32 and kind == FLOAT and values.end - values.at >= 5:
        body.at = values.at + 1
        body.end = values.at = values.at + 5
    elif take_field(values, body) != 1:
        return False
    return kind != FLOAT or (body.end - body.at) % 4 == 0


cdef inline bint add_values(Column *column, Span values) noexcept nogil:
    cdef Span body
    cdef uint64_t number
    while values.at < values.end:
        if not take_values(&values, column.kind, &body):
            return False
        if column.kind == INT64:
            while body.at < body.end:
                if not (take_varint(&body, &number) and append(&column.values, &number, 8)):
                    return False
                column.count += 1
        elif not append(&column.values, body.at, body.end - body.at):
            return False
        elif column.kind == FLOAT:
            column.count += (body.end - body.at) // 4
        elif append(&column.strings, &column.values.size, 8):
            column.count += 1
        else:
            return False
    return True


cdef inline bint add_hash(Column *column, Span values, uint64_t *of_row) noexcept nogil:
    cdef Span body
    cdef uint64_t number, state = column.salt + column.kind
    while values.at < values.end:
        if not take_values(&values, column.kind, &body):
            return False
        if column.kind == BYTES:
            state = absorb(state, body.at, body.end - body.at)
            continue
        while body.at < body.end:
            if column.kind == FLOAT:
                state = absorb(state, body.at, 4)
                body.at += 4
            elif take_varint(&body, &number):
                state = absorb(state, <const uint8_t *>&number, 8)
            else:
                return False
    column.total += state
    of_row[0] += state
    return True


cdef bint add_record(Table *table, Span record, int64_t row) noexcept nogil:
    cdef Span features
    cdef Entry entry
    cdef int32_t first = 0
    cdef int32_t *slot
    # Records mostly have their features in one order, which saves looking each up.
    cdef int32_t *likely = &first
    cdef Column *column
    cdef int64_t before
    while record.at < record.end:
        if take_field(&record, &features) != 1:
            return False
        while features.at < features.end:
            if not take_entry(&features, &entry):
                return False
            if not (table.width and same(table.columns[likely[0]].name, entry.key)):
                slot = slot_of(table, entry.key)
                if not slot[0] and table.fixed and table.hashes == NULL:
                    continue
                if not (slot[0] or add_column(table, slot, entry.key)):
                    return False
                likely[0] = slot[0] - 1
            column = &table.columns[likely[0]]
            likely = &column.follower
            if column.last_row == row or (entry.kind and column.kind and entry.kind != column.kind):
                return False
            column.last_row = row
            if not entry.kind:
                continue
            column.kind, before = entry.kind, column.count
            if table.hashes != NULL and not add_hash(column, entry.values, &table.hashes[row]):
                return False
            if column.wanted:
                if not add_values(column, entry.values):
                    return False
                column.lengths[row] = column.count - before + 1
    return True


cdef inline Span payload(const uint8_t[::1] data, const int64_t[::1] offsets, int64_t row) noexcept nogil:
    return Span(&data[0] + offsets[row] + 12, &data[0] + offsets[row + 1] - 4)


cdef int check_offsets(const uint8_t[::1] data, const int64_t[::1] offsets) except -1:
    cdef int64_t row, rows = offsets.shape[0] - 1
    if rows < 0 or offsets[0] < 0 or offsets[rows] > data.shape[0]:
        raise ValueError("the records lie outside their data")
    for row in range(rows):
        if offsets[row + 1] < 16 or offsets[row + 1] - 16 < offsets[row]:
            raise ValueError(f"record {row} is shorter than its framing")
    return 0


cdef Span span_of(bytes name):
    return Span(<const uint8_t *>name, <const uint8_t *>name + len(name))


cdef object copied(Buffer buffer, int64_t zeros):
    array = np.empty(zeros + buffer.size + 1, np.uint8)
    array[:zeros] = 0
    cdef uint8_t[::1] view = array
    if buffer.size:
        with nogil:
            memcpy(&view[zeros], buffer.data, buffer.size)
    return array[: zeros + buffer.size]


cdef tuple described(Column *column, int64_t rows):
    lists, valid = np.zeros(rows + 1, np.int64), np.zeros(rows // 8 + 1, np.uint8)
    cdef int64_t[::1] ends = lists
    cdef uint8_t[::1] bits = valid
    cdef int64_t row, present, missing = rows
    with nogil:
        for row in range(rows):
            present = column.lengths[row] > 0
            ends[row + 1] = ends[row] + column.lengths[row] - present
            bits[row >> 3] |= present << (row & 7)
            missing -= present
    return valid, missing, lists, copied(column.strings, 8), copied(column.values, 0)


cdef tuple summary(Column *column, int64_t rows):
    name = column.name.at[: column.name.end - column.name.at]
    kind = (None, "bytes", "float", "int64")[column.kind]
    return name, kind, column.total, described(column, rows) if column.wanted else None


def decode(const uint8_t[::1] data, const int64_t[::1] offsets, list names, uint64_t[::1] hashes):
    check_offsets(data, offsets)
    cdef Table table = Table(NULL, NULL, 0, False, offsets.shape[0] - 1, NULL)
    if hashes is not None:
        if hashes.shape[0] != table.rows:
            raise ValueError("there must be a hash for each record")
        table.hashes = &hashes[0]
    cdef int64_t row
    cdef int32_t *slot
    cdef int c
    cdef bint usual = True
    table.columns = <Column *>calloc(MOST_COLUMNS, sizeof(Column))
    table.slots = <int32_t *>calloc(SLOTS, 4)
    try:
        if table.columns == NULL or table.slots == NULL:
            raise MemoryError
        for name in names or ():
            slot = slot_of(&table, span_of(name))
            if not (slot[0] or add_column(&table, slot, span_of(name))):
                return None
        table.fixed = names is not None
        with nogil:
            for row in range(table.rows):
                usual = add_record(&table, payload(data, offsets, row), row)
                if not usual:
                    break
        if not usual:
            return None
        return [summary(&table.columns[c], table.rows) for c in range(table.width) if table.columns[c].last_row >= 0]
    finally:
        for c in range(table.width):
            free(table.columns[c].lengths)
            free(table.columns[c].values.data)
            free(table.columns[c].strings.data)
        free(table.columns)
        free(table.slots)


cdef struct Names:
    Span *names
    int count
    int always                  # so many of the first names go even where they have no value


cdef inline bint precedes(Span one, Span other) noexcept nogil:
    """In protobuf's order, which has a key after the longer keys that start with it."""
    cdef int64_t size = min(one.end - one.at, other.end - other.at)
    cdef int order = memcmp(one.at, other.at, size) if size else 0
    return order < 0 or (order == 0 and one.end - one.at > size)


cdef bint gives_way(const Entry *old, const Names *removed, Span new) noexcept nogil:
    cdef Entry entry
    cdef int i
    for i in range(removed.count):
        if same(removed.names[i], old.key):
            if i < removed.always or old.values.at < old.values.end:
                return True
            while take_entry(&new, &entry):
                if same(entry.key, old.key):
                    return True
            break
    return False


cdef inline int64_t put(uint8_t *out, int64_t size, Span span) noexcept nogil:
    if out != NULL and span.at < span.end:
        memcpy(out + size, span.at, span.end - span.at)
    return size + (span.end - span.at)


cdef int64_t put_features(uint8_t *out, Span old, Span new, const Names *removed) noexcept nogil:
    """The size of the merged entries, or -1 for a record that is no Example. With no `out` it only measures."""
    cdef Span features, added, left
    cdef Entry entry, coming
    cdef int64_t size = 0
    cdef int number
    if take_field(&new, &added) != 1:
        return -1
    left = added
    cdef bint more = take_entry(&left, &coming)
    while old.at < old.end:
        number = take_field(&old, &features)
        if not number:
            return -1
        while number == 1 and features.at < features.end:
            if not take_entry(&features, &entry):
                return -1
            if gives_way(&entry, removed, added):
                continue
            while more and precedes(coming.key, entry.key):
                size = put(out, size, coming.whole)
                more = take_entry(&left, &coming)
            size = put(out, size, entry.whole)
    return put(out, size, Span(coming.whole.at, left.end)) if more else size


cdef int64_t put_others(uint8_t *out, Span old) noexcept nogil:
    """A SequenceExample's feature lists. `put_features` has checked the fields."""
    cdef Span body
    cdef const uint8_t *start
    cdef int64_t size = 0
    while old.at < old.end:
        start = old.at
        if take_field(&old, &body) != 1:
            size = put(out, size, Span(start, old.at))
    return size


cdef inline int64_t put_head(uint8_t *out, uint64_t size) noexcept nogil:
    cdef int64_t at = 1
    out[0] = 8 | DELIMITED
    while size >= 128:
        out[at] = <uint8_t>size | 128
        size >>= 7
        at += 1
    out[at] = <uint8_t>size
    return at + 1


def splice(
    const uint8_t[::1] old, const int64_t[::1] old_offsets, const int64_t[::1] rows,
    const uint8_t[::1] new, const int64_t[::1] new_offsets, list dropped, list replaced,
):
    check_offsets(old, old_offsets)
    check_offsets(new, new_offsets)
    cdef int64_t count = rows.shape[0], row, length, failed = -1
    if new_offsets.shape[0] != count + 1:
        raise ValueError("the new records and their rows differ in number")
    for row in range(count):
        if not 0 <= rows[row] < old_offsets.shape[0] - 1:
            raise ValueError(f"there is no record {rows[row]}")
    cdef list names = dropped + replaced
    offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] ends = offsets, sizes = np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] out
    cdef uint8_t head[11]
    cdef uint8_t *at
    cdef uint32_t crc
    cdef Span record
    cdef Names removed = Names(<Span *>calloc(len(names) + 1, sizeof(Span)), len(names), len(dropped))
    if removed.names == NULL:
        raise MemoryError
    try:
        for row in range(removed.count):
            removed.names[row] = span_of(names[row])
        with nogil:
            for row in range(count):
                record = payload(old, old_offsets, rows[row])
                sizes[row] = put_features(NULL, record, payload(new, new_offsets, row), &removed)
                if sizes[row] < 0:
                    failed = row
                    break
                ends[row + 1] = ends[row] + 16 + put_head(head, sizes[row]) + sizes[row] + put_others(NULL, record)
        if failed >= 0:
            return None
        data = np.empty(ends[count] + 1, np.uint8)
        out = data
        with nogil:
            for row in range(count):
                record = payload(old, old_offsets, rows[row])
                at = &out[ends[row]] + 12
                at += put_head(at, sizes[row])
                at += put_features(at, record, payload(new, new_offsets, row), &removed)
                at += put_others(at, record)
                length = ends[row + 1] - ends[row] - 16
                memcpy(&out[ends[row]], &length, 8)
                crc = crc_masked(<const uint8_t *>&length, 8)
                memcpy(&out[ends[row]] + 8, &crc, 4)
                crc = crc_masked(at - length, length)
                memcpy(at, &crc, 4)
    finally:
        free(removed.names)
    return data[: ends[count]], offsets
