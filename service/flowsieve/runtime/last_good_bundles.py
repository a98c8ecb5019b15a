"""A worker's copy of its bundles, from which its replacement starts whatever the folder holds."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from flowsieve.detection.bundle import Bundle, file_digest
from flowsieve.detection.manifest import MANIFEST_FILE
from flowsieve.detection.sessions import Device

# A manifest cannot name a file that begins with a dot.
_ORIGIN = ".origin"

log = logging.getLogger(__name__)


def keep_last_good(bundles: Iterable[Bundle], folder: Path) -> None:
    """The copy appears whole or not at all."""
    new, old = folder.with_suffix(".new"), folder.with_suffix(".old")
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        for bundle in bundles:
            _copy(bundle, new / bundle.manifest.name)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    except OSError as error:
        log.warning("kept no copy of the bundles", extra={"reason": str(error)})


def _copy(bundle: Bundle, copy: Path) -> None:
    copy.mkdir(parents=True)
    for name, digest in bundle.manifest.files.items():
        if file_digest(shutil.copyfile(bundle.folder / name, copy / name)) != digest:
            raise OSError(f"{bundle.folder / name} has changed again")
    (copy / MANIFEST_FILE).write_text(bundle.manifest.model_dump_json(), encoding="utf-8")
    (copy / _ORIGIN).symlink_to(bundle.folder)


def load_last_good(folder: Path, device: Device) -> list[Bundle]:
    bundles = [Bundle.load(copy, device) for copy in sorted(folder.iterdir())]
    for bundle in bundles:
        bundle.folder = (bundle.folder / _ORIGIN).readlink()
    return bundles
