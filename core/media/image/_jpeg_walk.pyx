"""The quick ways through a plain JPEG: a check, and a small picture. Both release the GIL."""

from libc.stdint cimport uint8_t

cdef extern from "jpeg_walk.h" nogil:
    int jpeg_walk(
        const uint8_t *data, size_t size, uint8_t *pixels, size_t width, size_t height, unsigned channels,
        unsigned side, int portable,
    )


def is_flawless(bytes data not None):
    cdef const uint8_t *start = data
    cdef size_t size = len(data)
    cdef bint flawless
    with nogil:
        flawless = jpeg_walk(start, size, NULL, 0, 0, 0, 0, False)
    return flawless


def reduce_into(bytes data not None, uint8_t[:, :, ::1] pixels not None, int reduction, bint portable=False):
    cdef const uint8_t *start = data
    cdef size_t size = len(data)
    cdef uint8_t *first = &pixels[0, 0, 0]
    cdef unsigned side = {4: 2, 8: 1}[reduction]
    cdef bint done
    with nogil:
        done = jpeg_walk(start, size, first, pixels.shape[1], pixels.shape[0], pixels.shape[2], side, portable)
    return done
