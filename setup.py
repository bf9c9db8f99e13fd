"""Maps the top-level folders into the one import package and builds the native kernels."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

FOLDERS = {
    "tfshard": "app",
    "tfshard.core": "core",
    "tfshard.pipelines": "pipelines",
    "tfshard.transforms": "transforms",
}


def packages() -> dict[str, str]:
    return {
        ".".join((package, *marker.parent.parts[1:])): marker.parent.as_posix()
        for package, folder in FOLDERS.items()
        for marker in sorted(Path(folder).rglob("__init__.py"))
    }


def kernels() -> list[Extension]:
    headers = sorted(Path("core").rglob("*.h"))
    return [
        Extension(
            ".".join(("tfshard", *source.with_suffix("").parts)),
            [source.as_posix()],
            include_dirs=sorted({header.parent.as_posix() for header in headers}),
            depends=[header.as_posix() for header in headers],
            extra_compile_args=["-O3", "-g0"],
        )
        for source in sorted(Path("core").rglob("*.pyx"))
    ]


setup(
    packages=list(packages()),
    package_dir=packages(),
    package_data={"": ["py.typed", "*.pyi", "*.pyx", "*.h", "*.css"]},
    include_package_data=False,
    options={"build_ext": {"parallel": True}},
    ext_modules=cythonize(kernels(), build_dir="build/cython", language_level=3),
)
