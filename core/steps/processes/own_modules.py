"""The user's own modules, packed for a cluster whose workers have only the installed packages."""

import atexit
import functools
import io
import os
import shutil
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import size_text

SCRIPTS = "by-path"

# They travel in the job graph, which Dataflow caps at 10 MB.
_MOST_BYTES = 2_000_000
_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class OwnModules:
    """Attributes:
    archive: A zip of source files, each under the name by which it is imported.
    origins: Each one's name in the archive, and its path on the machine that packed it.
    """

    archive: bytes
    origins: tuple[tuple[str, str], ...]

    @classmethod
    def imported(cls, script: Path | None = None) -> "OwnModules":
        """Every Python file of the modules and packages that are imported now, and were not installed.

        `script` is a file that was loaded by its path. Its copy goes into the folder `SCRIPTS`.
        """
        origins = dict(_own_files()) | ({f"{SCRIPTS}/{script.name}": script} if script else {})
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:
            for name, path in sorted(origins.items()):
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
        if stream.tell() > _MOST_BYTES:
            raise UsageError(
                f"your own modules come to {size_text(stream.tell())}, too much to send with the job. Install "
                "them as a package, here and in the workers' image."
            )
        return cls(stream.getvalue(), tuple((name, str(path)) for name, path in sorted(origins.items())))

    def restore(self) -> str | None:
        """Makes them importable. Gives the folder of the copies; None where the originals are at hand."""
        return _restored(self)


@functools.cache
def _restored(modules: OwnModules) -> str | None:
    with zipfile.ZipFile(io.BytesIO(modules.archive)) as archive:
        # On a shared disk the originals are better, because their data files lie beside them.
        if all(
            os.path.isfile(path) and Path(path).read_bytes() == archive.read(n) for n, path in modules.origins
        ):
            roots = dict.fromkeys(p.removesuffix(f"/{n}") for n, p in modules.origins if p.endswith(f"/{n}"))
            sys.path += [root for root in roots if root not in sys.path]
            return None
        folder = tempfile.mkdtemp(prefix="tfshard-modules-")
        archive.extractall(folder)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    sys.path.append(folder)
    return folder


def _own_files() -> Iterator[tuple[str, Path]]:
    standard = Path(sysconfig.get_path("stdlib"))
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name.partition(".")[0] in ("__main__", "__mp_main__", "tfshard") or not isinstance(file, str):
            continue
        path = Path(file)
        if path.suffix != ".py" or _INSTALLED & set(path.parts) or path.is_relative_to(standard):
            continue
        is_package = path.name == "__init__.py"
        depth = name.count(".") + is_package
        by_its_name = name.rpartition(".")[2] == (path.parent.name if is_package else path.stem)
        if by_its_name and depth < len(path.parents) and path.is_file():
            # A function may import more of its package when it is called.
            for each in path.parent.rglob("*.py") if is_package else [path]:
                yield each.relative_to(path.parents[depth]).as_posix(), each.absolute()
