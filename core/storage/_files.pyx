"""Reads many small files of a disk without the GIL."""

cimport cython
from cpython.bytes cimport PyBytes_AsString
from libc.stdint cimport int64_t, uint8_t
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.stat cimport fstat, struct_stat
from posix.unistd cimport close, read

cdef extern from *:
    """
    #ifdef __APPLE__
    #define st_mtim st_mtimespec
    #endif
    #define MODIFIED(status) ((int64_t)(status)->st_mtim.tv_sec * 1000000000 + (status)->st_mtim.tv_nsec)
    """
    int64_t MODIFIED(struct_stat *status) nogil

cdef extern from "string.h":
    size_t strlen(const char *text) nogil


@cython.boundscheck(False)
def read_into(bytes paths not None, const int64_t[::1] offsets, const int64_t[::1] stamps, uint8_t[::1] data):
    cdef const char *path = PyBytes_AsString(paths)
    cdef Py_ssize_t at = 0, count = stamps.shape[0]
    cdef int64_t size
    cdef int descriptor
    cdef bint sound = True
    cdef struct_stat status
    if paths.count(0) != count or offsets.shape[0] != count + 1:
        raise ValueError("each file needs a path, an offset and a stamp")
    with nogil:
        while sound and at < count:
            size = offsets[at + 1] - offsets[at]
            sound = offsets[at] >= 0 and size > 0 and offsets[at + 1] <= data.shape[0]
            descriptor = open(path, O_RDONLY | O_CLOEXEC) if sound else -1
            sound = (
                descriptor >= 0
                and read(descriptor, &data[offsets[at]], size) == size
                and fstat(descriptor, &status) == 0
                and status.st_size == size
                and MODIFIED(&status) == stamps[at]
            )
            if descriptor >= 0:
                close(descriptor)
            path += strlen(path) + 1
            at += 1
    return sound
