# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The checksum of TFRecords and of Cloud Storage."""

from libc.stdint cimport uint8_t, uint32_t

cdef extern from "crc32c.h" nogil:
    void crc_set_up()
    uint32_t crc_extend(uint32_t, const uint8_t *, size_t)
    uint32_t crc_portable(uint32_t, const uint8_t *, size_t)

crc_set_up()


def crc32c(const uint8_t[::1] data, uint32_t crc=0, bint portable=False):
    cdef size_t size = data.shape[0]
    if size:
        with nogil:
            crc = crc_portable(crc, &data[0], size) if portable else crc_extend(crc, &data[0], size)
    return crc
