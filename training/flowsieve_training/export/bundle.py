"""Writes a bundle's folder, whole or not at all."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pydantic import JsonValue

from flowsieve.detection.bundle import Bundle, read_manifest
from flowsieve.detection.manifest import MANIFEST_FILE, Manifest
from flowsieve.errors import BundleError
from flowsieve_training.export.card import CARD_FILE


def bundle_name(wanted: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", wanted).strip("._-")[:64] or "model"


def check_destination(out: Path) -> None:
    """Refuse a place where writing a bundle would lose anything but an earlier bundle."""
    if out.exists() and not out.is_dir():
        raise BundleError(f"{out} is a file, not a folder")
    present = {path.name for path in out.iterdir()} if out.exists() else set()
    if MANIFEST_FILE in present:
        present -= {MANIFEST_FILE, CARD_FILE, *read_manifest(out).files}
    if present:
        raise BundleError(f"{out} holds {min(present)}, which is no part of a bundle")
    _staging(out).rmdir()


def write_bundle(
    out: Path,
    manifest: Manifest,
    files: Mapping[str, bytes],
    check: Callable[[Bundle], None] | None = None,
) -> Bundle:
    """Fill in the hashes and the version, and move the folder into place once it loads.

    `check` may refuse the bundle, or annotate it, before anyone else can see it.
    """
    check_destination(out)
    out = out.resolve()
    # The card is left without a hash so that its owner can add to it.
    hashes = {name: _digest(files[name]) for name in sorted(files) if name != CARD_FILE}
    version = _digest(json.dumps([hashes, manifest.thresholds.model_dump()]).encode())[:12]
    manifest = manifest.model_copy(update={"files": hashes, "version": version})
    staging = _staging(out)
    new, old = staging / "new", staging / "old"
    try:
        new.mkdir()
        for name, content in {**files, MANIFEST_FILE: _manifest_bytes(manifest)}.items():
            (new / name).write_bytes(content)
        bundle = Bundle.load(new)
        if check:
            check(bundle)
        if out.exists():
            out.rename(old)
        new.rename(out)
    except OSError as error:
        raise BundleError(f"cannot write {out}: {error.strerror}") from error
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(staging)
    return Bundle.load(out)


def annotate(
    folder: Path, results: Mapping[str, JsonValue] | None = None, sections: Sequence[str] = ()
) -> None:
    """Add figures to a bundle's manifest, and Markdown sections to its card."""
    manifest = read_manifest(folder)
    manifest = manifest.model_copy(update={"results": {**manifest.results, **(results or {})}})
    pending = folder / f".{MANIFEST_FILE}"
    pending.write_bytes(_manifest_bytes(manifest))
    pending.replace(folder / MANIFEST_FILE)
    with (folder / CARD_FILE).open("a", encoding="utf-8") as card:
        for section in sections:
            card.write(("\n" if card.tell() else "") + section.strip() + "\n")


def _staging(out: Path) -> Path:
    """Make a hidden folder beside `out`, since a rename is only atomic within one file system."""
    parent = out.resolve().parent
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=".flowsieve-", dir=parent))
    except OSError as error:
        raise BundleError(f"cannot write {out}: {error.strerror}") from error


def _manifest_bytes(manifest: Manifest) -> bytes:
    return manifest.model_dump_json().encode() + b"\n"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
