"""The resampling kernel. It releases the GIL."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport isfinite
from libc.stddef cimport ptrdiff_t


cdef extern from "resample.h" nogil:
    ctypedef struct Side:
        ptrdiff_t source, target
        double start, length

    int resample_pixels(const void *source, void *target, int item, Side x, Side y, ptrdiff_t channels, int portable)


def resample_into(source, target, double left, double top, double width, double height, bint portable=False):
    """Fills `target` from a box of `source`. Both are contiguous height x width x channels arrays."""
    cdef Py_buffer read, written
    cdef Side x, y
    cdef int done
    if source.ndim != 3 or target.ndim != 3 or source.shape[2] != target.shape[2] or not source.size * target.size:
        raise ValueError("expected two arrays of height x width x channels, with the same channels")
    if source.dtype != target.dtype or source.dtype.char not in "BHf" or not source.dtype.isnative:
        raise ValueError("expected two arrays of uint8, uint16 or float32")
    if not (isfinite(left + top + width + height) and width > 0 and height > 0):
        raise ValueError("the box is empty")
    x = Side(source.shape[1], target.shape[1], left, width)
    y = Side(source.shape[0], target.shape[0], top, height)
    PyObject_GetBuffer(source, &read, PyBUF_C_CONTIGUOUS)
    try:
        PyObject_GetBuffer(target, &written, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
        with nogil:
            done = resample_pixels(read.buf, written.buf, read.itemsize, x, y, read.shape[2], portable)
        PyBuffer_Release(&written)
    finally:
        PyBuffer_Release(&read)
    if not done:
        raise MemoryError()
