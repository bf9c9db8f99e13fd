"""The quick ways through a plain JPEG: its header, checks, and a small picture. All but the first release the GIL."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

cdef extern from "jpeg_walk.h" nogil:
    int jpeg_walk(
        const uint8_t *data, size_t size, uint8_t *pixels, size_t width, size_t height, unsigned channels,
        unsigned side, int portable,
    )
    int jpeg_plain(const uint8_t *data, size_t size, int64_t *sizes)


def frame_and_exif(bytes data not None):
    """The first frame's marker, bits, height, width and components, or None; and the first EXIF block.

    Raises EOFError if the data ends before the first scan. Like libjpeg, it passes over bytes between segments.
    """
    cdef const uint8_t *bytes_ = data
    cdef Py_ssize_t size = len(data), at = 2, end
    cdef uint8_t marker
    frame, exif = None, b""
    while True:
        while at < size and bytes_[at] != 0xFF:
            at += 1
        if at + 1 >= size:
            raise EOFError
        marker = bytes_[at + 1]
        if marker == 0xDA:
            return frame, exif
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:  # these have no length
            at += 1
            continue
        if at + 4 > size:
            raise EOFError
        end = at + 2 + _number(bytes_ + at + 2)
        if frame is None and 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            if at + 10 > size:
                raise EOFError
            frame = marker, bytes_[at + 4], _number(bytes_ + at + 5), _number(bytes_ + at + 7), bytes_[at + 9]
        elif marker == 0xE1 and not exif and data[at + 4 : at + 9] == b"Exif\0":
            exif = data[at + 10 : end]
        at = end


cdef inline int _number(const uint8_t *at):
    return at[0] << 8 | at[1]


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


@cython.boundscheck(False)
def plain_sizes(const uint8_t[::1] data, const int64_t[::1] offsets, int64_t[:, ::1] sizes):
    cdef Py_ssize_t at = 0, count = sizes.shape[0]
    cdef bint plain = True
    if offsets.shape[0] != count + 1 or sizes.shape[1] != 3:
        raise ValueError("each file needs an offset and three sizes")
    with nogil:
        while plain and at < count:
            plain = 0 <= offsets[at] < offsets[at + 1] <= data.shape[0] and jpeg_plain(
                &data[offsets[at]], offsets[at + 1] - offsets[at], &sizes[at, 0]
            )
            at += 1
    return plain
