"""The bundles in service, and how they are swapped."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flowsieve.context.context import Seen
from flowsieve.detection.bundle import Bundle, find_bundles, read_manifest
from flowsieve.detection.detector import Detector
from flowsieve.detection.sessions import CPU, CUDA, Device
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import DeviceError, FlowsieveError
from flowsieve.flows.flows import Flows
from flowsieve.runtime import metrics
from flowsieve.runtime.last_good_bundles import keep_last_good, load_last_good

POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


class Models:
    """A request takes `detector` once and keeps it, so both its stages are of one version."""

    def __init__(self, source: str | None, device: Device, last_good: Path | None = None) -> None:
        self._source = source
        self._device = device
        self._wake = threading.Event()
        self._seen = self._fingerprint()
        self.failure: str | None = None
        self._last_good = last_good
        if last_good and last_good.is_dir():
            self.detector = Detector(map(_started, load_last_good(last_good, device)))
            self._announce()
            self.reload()
        else:
            self.detector = Detector(
                _started(Bundle.load(each, device)) for each in find_bundles(source)
            )
            self._keep_last_good()
            self._announce()

    def judge(
        self, detector: Detector, flows: Flows, *, seen: Seen | None, explain: bool
    ) -> Verdicts:
        """Score a batch. A GPU that fails takes the service out of readiness."""
        try:
            return detector.judge(flows, seen=seen, explain=explain, observe=metrics.observe_stage)
        except DeviceError as error:
            log.error(str(error))
            if detector.bundles[flows.plan.target.name].provider != CPU:
                self.failure = str(error)
                metrics.READY.set(0)
            raise

    def request_reload(self) -> None:
        self._wake.set()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Reload in the background when asked to, or when the folder changes."""
        stop = threading.Event()
        thread = threading.Thread(target=self._watch, args=(stop,), name="models", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            self._wake.set()
            thread.join()

    def _watch(self, stop: threading.Event) -> None:
        previous = self._seen
        while not stop.is_set():
            if asked := self._wake.wait(POLL_SECONDS):
                self._wake.clear()
            current = self._fingerprint()
            # Unless asked, wait until the folder has been still for one poll.
            if not stop.is_set() and (asked or previous == current != self._seen):
                self._seen = current
                self.reload()
            previous = current

    def reload(self) -> None:
        """Load everything first; if anything is wrong, what is serving goes on serving."""
        try:
            detector = Detector(map(self._load, self._folders()))
        except Exception as error:  # Whatever it was, the next reload must still be tried.
            metrics.RELOADS.labels("refused").inc()
            log.error("kept the bundles in service", extra={"reason": str(error)})
            return
        retired, self.detector, self.failure = self.detector, detector, None
        self._keep_last_good()
        metrics.RELOADS.labels("loaded").inc()
        self._announce(*retired.bundles.values())

    def _keep_last_good(self) -> None:
        if self._last_good:
            keep_last_good(self.detector.bundles.values(), self._last_good)

    def _folders(self) -> list[Path]:
        """A serving bundle whose folder is still there must load, even with its manifest gone."""
        serving = [bundle.folder for bundle in self.detector.bundles.values()]
        return sorted({*find_bundles(self._source), *filter(Path.is_dir, serving)})

    def _load(self, folder: Path) -> Bundle:
        on_gpu = any(bundle.provider == CUDA for bundle in self.detector.bundles.values())
        keep_gpu = on_gpu and not read_manifest(folder).cpu_only
        return _started(Bundle.load(folder, self._device), keep_gpu)

    def _fingerprint(self) -> object:
        with suppress(FlowsieveError, OSError):
            files = [file for folder in find_bundles(self._source) for file in folder.iterdir()]
            stats = {file: file.stat() for file in files}
            return {file: (s.st_ino, s.st_size, s.st_mtime_ns) for file, s in stats.items()}
        return {}

    def _announce(self, *retired: Bundle) -> None:
        metrics.announce(self.detector.bundles.values(), retired)
        metrics.READY.set(1)
        for name, bundle in self.detector.bundles.items():
            why = f" ({bundle.cpu_reason})" if bundle.cpu_reason else ""
            details = {"model": name, "version": bundle.manifest.version}
            log.info(f"'{name}' runs on {bundle.provider}{why}", extra=details)


def _started(bundle: Bundle, needs_gpu: bool = False) -> Bundle:
    """No request should wait for CUDA to start."""
    bundle.start_gpu(required=needs_gpu)
    return bundle
