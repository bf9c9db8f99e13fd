"""What the sources of images need besides, to read DICOM, NIfTI, rasters, sound and video."""
