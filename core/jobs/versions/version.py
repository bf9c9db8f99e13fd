"""A published version, as the next night sees it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import DamagedFile, DataError
from tfshard.core.dataset import ledger
from tfshard.core.dataset.manifest import ACCOUNTS, Manifest, read_manifest
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.index.classes import Classes
from tfshard.core.sources.editing import unedited_classes


@dataclass(frozen=True)
class Version:
    """`run` is its run statistics, which hold what nightly noted under `nightly`."""

    name: str
    folder: str
    manifest: Manifest
    run: dict[str, Any]

    @classmethod
    def read(cls, root: str, name: str) -> "Version":
        folder = storage.join(root, name)
        manifest = read_manifest(folder)
        if manifest is None:
            raise DataError(f"{folder} has no manifest. Run tfshard rollback.")
        return cls(name, folder, manifest, read_run(folder))

    @property
    def noted(self) -> dict[str, Any]:
        return self.run.get("nightly", {})

    @property
    def source_classes(self) -> Classes:
        """As the source numbered them, before any step or --classes."""
        id_of = self.run.get("source_classes")
        return self.manifest.classes if id_of is None else Classes.from_ids(id_of)

    @property
    def known_classes(self) -> Classes:
        """Those whose ids the source must give again."""
        unedited = unedited_classes(self.noted.get("resolved", {}))
        return self.source_classes if unedited is None else unedited

    @property
    def class_names(self) -> set[tuple[int, str]]:
        """What its records call each id, if that was taken from them."""
        if "source_classes" not in self.run:
            return set()
        classes = self.manifest.classes
        if classes != self.source_classes:
            return set(classes.name_of.items())
        counts = [
            zip(classes.ids, entry.class_counts, strict=False) for entry in self.manifest.splits.values()
        ]
        return {(number, classes.name_of[number]) for each in counts for number, count in each if count}

    def accounts(self) -> Iterator[ledger.Accounts]:
        path = storage.join(self.folder, ACCOUNTS)
        if storage.stat(path) is None:
            raise DataError(f"{path} is missing. Restore it, or run nightly with --rebuild.")
        totals: Counter[str] = Counter()
        with storage.open_file(path) as stream:
            for accounts in ledger.read_accounts(stream, path):
                totals.update({name: sum(accounts[name].tolist()) for name in ledger.OUTCOMES})
                if max(totals.values()) > self.manifest.inputs.read:
                    raise DamagedFile(
                        f"{path} counts more inputs than its manifest does. "
                        "Restore it, or run nightly with --rebuild."
                    )
                yield accounts
