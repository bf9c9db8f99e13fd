"""The running tfshard as a source package, for workers that start from Beam's own image.

It is made from the installed files, because there may be no checkout. The workers compile the kernels, so the
launcher's system need not be theirs.
"""

import contextlib
import importlib.metadata
import io
import json
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from tfshard.core.base.package import distribution
from tfshard.core.jobs.job import library_versions

# Workers neither draw progress nor load datasets, and Beam is in their image.
_NOT_ON_WORKERS = ("apache-beam", "rich", "shtab", "tensorflow", "tfx-bsl")
_STORE_EXTRAS = re.compile(r"""extra == ["'](gcs|s3)["']""")
# Workers get these if the launcher has them.
_OWN_EXTRAS = re.compile(
    r"""extra == ["'](text|excel|rasters|arrayrecord|dicom|nifti|heic|audio|video|download)["']"""
)
_SUFFIXES = (".py", ".pyx", ".pxd", ".h")
_SETUP = """\
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

headers = sorted({str(file.parent) for file in Path("tfshard").rglob("*.h")})
shared = Extension("tfshard.core.base._memoryviews", ["tfshard/core/base/_memoryviews.c"])
kernels = [
    Extension(".".join(file.with_suffix("").parts), [str(file)], headers, extra_compile_args=["-O3", "-g0"])
    for file in sorted(Path("tfshard").rglob("*.pyx"))
]
setup(
    packages=find_packages(),
    ext_modules=cythonize([shared, *kernels], language_level=3, shared_utility_qualified_name=shared.name),
    options={"build_ext": {"parallel": 2}},
)
"""


def write_package(folder: str) -> str:
    """Gives the path of the .tar.gz."""
    version = distribution().version
    name = f"tfshard-{version}"
    building = ["setuptools>=77", "Cython>=3.1"]
    project = (
        f'[build-system]\nrequires = {json.dumps(building)}\nbuild-backend = "setuptools.build_meta"\n'
        f'[project]\nname = "tfshard"\nversion = "{version}"\ndependencies = {json.dumps(requirements())}\n'
    )
    path = Path(folder, f"{name}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for member, data in [
            ("pyproject.toml", project.encode()),
            ("setup.py", _SETUP.encode()),
            *_sources(),
        ]:
            entry = tarfile.TarInfo(f"{name}/{member}")
            # A wheel is a zip, which cannot hold a date before 1980.
            entry.size, entry.mtime = len(data), 1_600_000_000
            archive.addfile(entry, io.BytesIO(data))
    return str(path)


def requirements() -> list[str]:
    """A library that shapes the bytes is pinned to the launcher's version, so that workers give the same ones."""
    wanted = {}
    for line in distribution().requires or ():
        requirement, _, marker = line.partition(";")
        name = re.split(r"[^\w.-]", requirement)[0].lower()
        if name not in _NOT_ON_WORKERS and ("extra" not in marker or _STORE_EXTRAS.search(marker)):
            wanted[name] = requirement.strip()
        elif _OWN_EXTRAS.search(marker):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                wanted[name] = f"{name}=={importlib.metadata.version(name)}"
    # A function that travels by value must be read by the cloudpickle that wrote it.
    versions = library_versions() | {"cloudpickle": importlib.metadata.version("cloudpickle")}
    return [
        f"{name}=={versions[name]}" if versions.get(name) else line for name, line in sorted(wanted.items())
    ]


def _sources() -> Iterator[tuple[str, bytes]]:
    """In a checkout these packages are separate folders."""
    files = {}
    for package in ("tfshard", "tfshard.core", "tfshard.pipelines", "tfshard.transforms"):
        root = Path(importlib.import_module(package).__path__[0])
        for file in root.rglob("*"):
            if file.suffix in _SUFFIXES:
                files["/".join([*package.split("."), *file.relative_to(root).parts])] = file
    return ((name, file.read_bytes()) for name, file in sorted(files.items()))
