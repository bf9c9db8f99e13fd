"""OpenCV, imported on first use and set to give the same pixels on every CPU."""

from typing import Any


def opencv() -> Any:
    import cv2

    # Workers are the parallelism. IPP picks its arithmetic by CPU, and its switch is one for each thread.
    if cv2.getNumThreads() != 1:
        cv2.setNumThreads(1)
    cv2.ipp.setUseIPP(False)
    return cv2
