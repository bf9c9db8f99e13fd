# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Text to Arrow buffers, without the GIL. The C headers beside this file do the work; this allocates for them."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from "columns.h" nogil:
    enum:
        EMPTY, MARKER, BOOL, INT, FLOAT, TEXT, TILE, SKIP
    const uint32_t FLAG
    ctypedef struct Style:
        uint8_t decimal, grouping
        bint declared
    ctypedef union Number:
        int64_t whole
        double real
    ctypedef struct Dialect:
        uint8_t delimiter
        bint quotes, padded, all_quoted, lone_cr
    ctypedef struct Cell:
        uint32_t start, end
    ctypedef struct Row:
        int64_t end, cells, lines
        bint blank, broken
    ctypedef struct Column:
        int kind
        bint misfit
        uint64_t *valid
        void *values
        uint8_t *text
        int64_t text_size, present, markers
    ctypedef struct Fault:
        int64_t line, cause, cells
    ctypedef struct Parser:
        const uint8_t *data
        int64_t size, width
        Dialect dialect
        Style style
        Column *columns
        Cell *cells
        int64_t *lines
        Fault *faults
        int64_t line, rows, blanks, fault_count
    int read_cell(const uint8_t *, const uint8_t *, Style, Number *)
    int read_as(int, const uint8_t *, const uint8_t *, Style, Number *)
    int64_t invalid_utf8(const uint8_t *, int64_t, int64_t)
    int64_t count_lines(const uint8_t *, int64_t, bint)
    int64_t line_end(const uint8_t *, int64_t, int64_t, bint)
    int64_t past_line_end(const uint8_t *, int64_t, int64_t)
    int64_t cut_rows(const uint8_t *, int64_t, int64_t, bint, Dialect)
    Row split_row(const uint8_t *, int64_t, int64_t, Dialect, Cell *, int64_t)
    uint8_t *copy_cell(uint8_t *, const uint8_t *, Cell)
    bint parse_rows(Parser *)

cdef extern from "objects.h" nogil:
    ctypedef struct Field:
        Column column
        const uint8_t *name
        int64_t name_size
    int64_t parse_objects(const uint8_t *, const uint8_t *, Field *, int64_t)


cdef class Memory:
    """Frees what malloc gave, once no Arrow buffer points to it."""

    cdef void *start
    cdef Py_ssize_t size

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.size, 1, flags)

    def __dealloc__(self):
        free(self.start)


cdef Memory owning(void *start, Py_ssize_t size):
    cdef Memory memory = Memory.__new__(Memory)
    memory.start, memory.size = start, size
    return memory


cdef void *allocate(list owners, Py_ssize_t size, bint zeroed=False) except NULL:
    cdef void *start = calloc(size if size else 1, 1) if zeroed else malloc(size if size else 1)
    if start == NULL:
        raise MemoryError
    owners.append(owning(start, size))
    return start


cdef const uint8_t *start_of(const uint8_t[::1] data) except NULL:
    if data.shape[0] >= 0x7FFFFF00:
        raise ValueError("too much text for one run of rows")
    return &data[0] if data.shape[0] else <const uint8_t *>b""


cdef Dialect dialect_of(object given) except *:
    cdef Dialect dialect
    dialect.delimiter, dialect.quotes, dialect.padded = ord(given.delimiter), given.quotes, given.padded
    dialect.all_quoted, dialect.lone_cr = given.all_quoted, given.lone_cr or given.quotes
    return dialect


cdef Style style_of(object given) except *:
    cdef Style style
    style.decimal, style.grouping = ord(given.decimal), ord(given.grouping or "\0")
    style.declared = given.declared
    return style


def cut(const uint8_t[::1] data, int64_t target, bint final, object dialect):
    cdef const uint8_t *text = start_of(data)
    cdef Dialect rules = dialect_of(dialect)
    cdef int64_t end, lines = 0
    with nogil:
        end = cut_rows(text, data.shape[0], max(target, 0), final, rules)
        if end > 0:
            lines = count_lines(text, end, rules.lone_cr)
    return end, lines


def first_invalid(const uint8_t[::1] data):
    return invalid_utf8(start_of(data), 0, data.shape[0])


def first_rows(const uint8_t[::1] data, object dialect, int64_t count):
    cdef const uint8_t *text = start_of(data)
    cdef Dialect rules = dialect_of(dialect)
    cdef int64_t at = 0, size = data.shape[0], c, quoted
    cdef list owners = [], rows = [], texts
    cdef Cell *cells = <Cell *>allocate(owners, (size + 1) * sizeof(Cell))
    cdef uint8_t *out = <uint8_t *>allocate(owners, size)
    cdef Row row
    while at < size and len(rows) < count:
        row = split_row(text, at, size, rules, cells, size + 1)
        texts, quoted = [], 0
        for c in range(row.cells):
            texts.append(out[: copy_cell(out, text, cells[c]) - out].decode("utf-8", "replace"))
            quoted += cells[c].start >= FLAG
        rows.append((texts, at, row.end, row.lines, quoted, row.blank, row.broken))
        at = row.end
    return rows


def parse(const uint8_t[::1] data, object dialect, object style, list kinds, int64_t line):
    cdef int64_t width = len(kinds), size = data.shape[0], room, c
    cdef list owners = [], buffers = [[] for _ in kinds]
    cdef Column *column
    cdef Parser parser
    cdef bint done
    if not width:
        raise ValueError("a row has at least one cell")
    memset(&parser, 0, sizeof(Parser))
    parser.data, parser.size, parser.width = start_of(data), size, width
    parser.dialect, parser.style, parser.line = dialect_of(dialect), style_of(style), line
    with nogil:
        room = min(count_lines(parser.data, size, True), size // width) + 1
    lines = np.empty(room, np.int64)
    cdef int64_t[::1] numbers = lines
    parser.lines = &numbers[0]
    parser.cells = <Cell *>allocate(owners, (TILE * width + TILE + 1) * sizeof(Cell))
    parser.columns = <Column *>allocate(owners, width * sizeof(Column), True)
    for c in range(width):
        column = &parser.columns[c]
        column.kind = kinds[c]
        if column.kind not in (SKIP, EMPTY):
            column.valid = <uint64_t *>allocate(buffers[c], (room // TILE + 1) * 8)
            column.values = allocate(buffers[c], (room + 1) * (4 if column.kind == TEXT else 8))
            (<int32_t *>column.values)[0] = 0
    with nogil:
        done = parse_rows(&parser)
    owners.append(owning(parser.faults, 0))
    for c in range(width):
        column = &parser.columns[c]
        if column.kind == TEXT:
            buffers[c].append(owning(column.text, column.text_size) if column.text else b"")
    if not done:
        raise MemoryError
    columns = [
        None if parser.columns[c].misfit else (buffers[c], parser.columns[c].present, parser.columns[c].markers)
        for c in range(width)
    ]
    faults = [(parser.faults[c].line, parser.faults[c].cause, parser.faults[c].cells) for c in range(parser.fault_count)]
    return columns, lines[: parser.rows], faults, parser.blanks


def parse_flat_objects(const uint8_t[::1] data, list names, list kinds):
    cdef const uint8_t *text = start_of(data)
    cdef int64_t width = len(kinds), size = data.shape[0], room, rows, c
    cdef list owners = [], buffers = [[] for _ in kinds], padded = [name + b'"' + bytes(8) for name in names]
    cdef Field *fields = <Field *>allocate(owners, width * sizeof(Field), True)
    cdef Column *column
    with nogil:
        room = count_lines(text, size, False) + 1
    for c in range(width):
        fields[c].name, fields[c].name_size = <bytes>padded[c], len(names[c]) + 1
        column = &fields[c].column
        column.kind = kinds[c]
        if column.kind not in (SKIP, EMPTY):
            column.valid = <uint64_t *>allocate(buffers[c], (room // 64 + 1) * 8, True)
            column.values = allocate(buffers[c], (room + 1) * (4 if column.kind == TEXT else 8), True)
    with nogil:
        rows = parse_objects(text, text + size, fields, width)
    for c in range(width):
        column = &fields[c].column
        if column.kind in (TEXT, SKIP):
            buffers[c].append(owning(column.text, column.text_size) if column.text else b"")
    return None if rows < 0 else (rows, [(buffers[c], fields[c].column.present) for c in range(width)])


def split_lines(const uint8_t[::1] data, bint lone_cr):
    cdef const uint8_t *text = start_of(data)
    cdef int64_t size = data.shape[0], at = 0, count = 0, filled = 0, end, stop, room, invalid
    with nogil:
        room = count_lines(text, size, lone_cr) + 1
    offsets, joined, sound = np.zeros(room + 1, np.int32), np.empty(size + 1, np.uint8), np.ones(room, np.uint8)
    cdef int32_t[::1] ends = offsets
    cdef uint8_t[::1] out = joined, valid = sound
    with nogil:
        invalid = invalid_utf8(text, 0, size)
        while at < size:
            end = line_end(text, at, size, lone_cr)
            stop = end - (at < end < size and text[end - 1] == 13)
            if invalid < end:
                valid[count] = False
                invalid = invalid_utf8(text, end, size)
            else:
                memcpy(&out[filled], text + at, stop - at)
                filled += stop - at
            count += 1
            ends[count] = filled
            at = past_line_end(text, end, size)
    return offsets[: count + 1], joined[:filled], sound[:count].view(bool)


def read_cells(const int32_t[::1] offsets, const uint8_t[::1] data, object style, int kind):
    cdef const uint8_t *text = start_of(data)
    cdef Style rules = style_of(style)
    cdef int64_t count = max(offsets.shape[0] - 1, 0), i
    cdef Number number
    cdef bint sound = True
    found, values = np.empty(count, np.uint8), np.zeros(count, np.int64)
    cdef uint8_t[::1] classes = found
    cdef int64_t[::1] out = values
    with nogil:
        for i in range(count):
            sound = 0 <= offsets[i] <= offsets[i + 1] <= data.shape[0]
            if not sound:
                break
            if kind == TEXT:
                classes[i] = read_cell(text + offsets[i], text + offsets[i + 1], rules, &number)
            else:
                classes[i] = read_as(kind, text + offsets[i], text + offsets[i + 1], rules, &number)
                out[i] = number.whole
    if not sound:
        raise ValueError("the offsets of a column lie outside its text")
    return found, values


def class_of(str cell, object style):
    cdef bytes encoded = cell.encode()
    cdef const uint8_t *text = encoded
    cdef Number number
    return read_cell(text, text + len(encoded), style_of(style), &number)


cdef class JsonItems:
    cdef int64_t depth, top
    cdef bint quoted, escaped

    def __init__(self, bint array):
        self.top = array

    @property
    def closed(self):
        return self.depth == 0 and not self.quoted

    def rewrite(self, const uint8_t[::1] data):
        result = bytearray(data.shape[0] * (1 if self.top else 2))
        cdef uint8_t[::1] out = result
        cdef int64_t i, filled = 0, depth = self.depth, top = self.top
        cdef bint quoted = self.quoted, escaped = self.escaped
        cdef uint8_t c
        with nogil:
            for i in range(data.shape[0]):
                c = data[i]
                if quoted:
                    quoted = escaped or c != c'"'
                    escaped = not escaped and c == c'\\'
                    if c == c'\n' or c == c'\r':
                        c = 1  # as wrong in a JSON string as the line break was
                elif c == c'"':
                    quoted = True
                elif c == c'\n' or c == c'\r':
                    c = c' '
                elif c == c'[' or c == c'{':
                    depth += 1
                    if depth == top and c == c'[':
                        c = c' '
                elif c == c']' or c == c'}':
                    depth -= 1
                    if depth == 0 and top and c == c']':
                        c = c'\n'
                elif c == c',' and depth == top:
                    c = c'\n'
                out[filled] = c
                filled += 1
                if c == c'}' and depth == 0 and not (top or quoted):
                    out[filled] = c'\n'
                    filled += 1
        self.depth, self.quoted, self.escaped = depth, quoted, escaped
        return bytes(memoryview(result)[:filled])
