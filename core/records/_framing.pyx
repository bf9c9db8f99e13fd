# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""TFRecord framing: length (8 bytes), its CRC (4), payload, its CRC (4). Nothing here holds the GIL for long."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "crc32c.h" nogil:
    void crc_set_up()
    uint32_t crc_masked(const uint8_t *, size_t)

crc_set_up()


cdef int64_t _walk(
    const uint8_t *data, int64_t size, bint payloads, int64_t *ends, int64_t room, int64_t *at, int *fault
) noexcept nogil:
    cdef int64_t count = 0
    cdef uint64_t length
    cdef uint32_t stored
    cdef const uint8_t *record
    while count < room and size - at[0] >= 12:
        record = data + at[0]
        memcpy(&length, record, 8)
        memcpy(&stored, record + 8, 4)
        if stored != crc_masked(record, 8):
            fault[0] = 1
            break
        if size - at[0] < 16 or length > <uint64_t>(size - at[0] - 16):
            break
        if payloads:
            memcpy(&stored, record + 12 + length, 4)
            if stored != crc_masked(record + 12, length):
                fault[0] = 2
                break
        at[0] += 16 + length
        ends[count] = at[0]
        count += 1
    return count


def scan(const uint8_t[::1] data, bint payloads=True):
    cdef int64_t size = data.shape[0], at = 0, count
    cdef int64_t room = min(size // 16, 1 << 16) + 1
    cdef int fault = 0
    cdef int64_t[::1] ends
    parts = [np.zeros(1, np.int64)]
    while size:
        part = np.empty(room, np.int64)
        ends = part
        with nogil:
            count = _walk(&data[0], size, payloads, &ends[0], room, &at, &fault)
        parts.append(part[:count])
        if count < room:
            break
    return np.concatenate(parts), (None, "length", "payload")[fault]


def gather(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] ends):
    cdef Py_ssize_t count = starts.shape[0], i
    if ends.shape[0] != count:
        raise ValueError("starts and ends differ in number")
    offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] at = offsets
    for i in range(count):
        if not 0 <= starts[i] <= ends[i] <= data.shape[0]:
            raise ValueError(f"range {i} lies outside the data")
        at[i + 1] = at[i] + ends[i] - starts[i]
    result = np.empty(at[count], np.uint8)
    cdef uint8_t[::1] out = result
    with nogil:
        for i in range(count):
            if ends[i] > starts[i]:
                memcpy(&out[at[i]], &data[starts[i]], ends[i] - starts[i])
    return result, offsets


cdef uint32_t _times(uint32_t a, uint32_t b) noexcept nogil:
    """The product of two polynomials, modulo Castagnoli's. The top bit is the constant term."""
    cdef uint32_t product = 0
    while a:
        if a >> 31:
            product ^= b
        a <<= 1
        b = (b >> 1) ^ (<uint32_t>0x82F63B78U if b & 1 else 0)
    return product


def crc32c_joined(const uint32_t[::1] crcs, const uint64_t[::1] sizes):
    cdef uint32_t whole = 0, power
    cdef uint64_t size
    cdef Py_ssize_t i
    if crcs.shape[0] != sizes.shape[0]:
        raise ValueError("crcs and sizes differ in number")
    with nogil:
        for i in range(crcs.shape[0]):
            # Appending n bytes multiplies the CRC so far by x to the power 8n.
            power, size = 1 << 23, sizes[i]
            while size:
                if size & 1:
                    whole = _times(power, whole)
                power = _times(power, power)
                size >>= 1
            whole ^= crcs[i]
    return whole


def frame(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef int64_t row, rows = offsets.shape[0] - 1
    cdef uint64_t length
    cdef uint32_t crc
    cdef uint8_t *record
    if rows < 0 or offsets[0] != 0 or offsets[rows] > data.shape[0] or (np.diff(offsets) < 0).any():
        raise ValueError("the payloads lie outside their data")
    result = np.empty(offsets[rows] + 16 * rows, np.uint8)
    cdef uint8_t[::1] out = result
    with nogil:
        for row in range(rows):
            record, length = &out[offsets[row] + 16 * row], offsets[row + 1] - offsets[row]
            memcpy(record, &length, 8)
            crc = crc_masked(record, 8)
            memcpy(record + 8, &crc, 4)
            memcpy(record + 12, &data[0] + offsets[row], length)
            crc = crc_masked(record + 12, length)
            memcpy(record + 12 + length, &crc, 4)
    return result, np.asarray(offsets) + 16 * np.arange(rows + 1)
