"""Maps the top-level folders into the one import package and builds the native kernels."""

import os
import shlex
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDERS = {
    "tfshard": "app",
    "tfshard.core": "core",
    "tfshard.pipelines": "pipelines",
    "tfshard.transforms": "transforms",
}
SHARED = "tfshard.core.base._memoryviews"
"""Cython's own code for memoryviews. With a copy in each kernel, it would be half of the build."""
NO_COMPILER = """\
error: building tfshard from source needs {}. Install a wheel instead, or first run one of these:
  Debian, Ubuntu   sudo apt install build-essential python3-dev
  Fedora, RHEL     sudo dnf install gcc python3-devel
  macOS            xcode-select --install"""


def packages() -> dict[str, str]:
    return {
        ".".join((package, *marker.parent.parts[1:])): marker.parent.as_posix()
        for package, folder in FOLDERS.items()
        for marker in sorted(Path(folder).rglob("__init__.py"))
    }


def extension(name: str, source: str) -> Extension:
    """No flag names a CPU: each kernel that has vector instructions asks for them when it runs."""
    headers = sorted(Path("core").rglob("*.h"))
    return Extension(
        name,
        [source],
        include_dirs=sorted({header.parent.as_posix() for header in headers}),
        depends=[header.as_posix() for header in headers],
        # A call outside the stable ABI would otherwise fail only when the kernel is imported.
        extra_compile_args=["-O3", "-g0", "-Werror=implicit-function-declaration"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


def kernels() -> list[Extension]:
    """The largest first, so that the cores finish together."""
    sources = sorted(Path("core").rglob("*.pyx"), key=lambda path: (-path.stat().st_size, path))
    own = [extension(".".join(("tfshard", *path.with_suffix("").parts)), path.as_posix()) for path in sources]
    shared = extension(SHARED, "core/base/_memoryviews.c")
    return cythonize(
        [shared, *own], build_dir="build/cython", language_level=3, shared_utility_qualified_name=SHARED
    )


class BuildKernels(build_ext):
    def run(self) -> None:
        compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
        if not shutil.which(compiler):
            raise SystemExit(NO_COMPILER.format(f"a C compiler, and there is no {compiler}"))
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise SystemExit(NO_COMPILER.format("Python's C headers"))
        self.parallel = self.parallel or os.cpu_count()
        super().run()


setup(
    packages=list(packages()),
    package_dir=packages(),
    package_data={"": ["py.typed", "*.pyi", "*.pyx", "*.h", "*.css"]},
    include_package_data=False,
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
    ext_modules=kernels(),
)
