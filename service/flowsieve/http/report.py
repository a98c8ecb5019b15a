"""The console and a run's findings as one page, which needs no server and contacts nobody."""

import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import msgspec

from flowsieve.incidents.changes import Record

STATIC = Path(__file__).parent / "static"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}


def report_page(findings: Record) -> str:
    """The console's own page, with each file that it loads put inside."""
    modules = {path.name: _data_url(path) for path in sorted(STATIC.glob("*.js"))}
    import_map = msgspec.json.encode({"imports": modules}).decode()
    digest = b64encode(sha256(import_map.encode()).digest()).decode()
    policy = (
        f"default-src data:; script-src data: 'sha256-{digest}'; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, no text in the findings can end the element.
    data = msgspec.json.encode(findings).decode().replace("<", "\\u003c")
    page = re.sub(
        r'"console/([^"]+)"',
        lambda link: f'"{_data_url(STATIC / link[1])}"',
        (STATIC / "index.html").read_text("utf-8"),
    )
    start, _, rest = page.partition("</title>")
    return f"""{start} report</title>
    <meta http-equiv="Content-Security-Policy" content="{policy}" />
    <script type="importmap">{import_map}</script>
    <script type="application/json" id="findings">{data}</script>
    <!-- {(STATIC / "vendor/LICENSES.txt").read_text("utf-8")} -->{rest}"""


def _data_url(path: Path) -> str:
    # A data URL has no folder, so its imports are bare names, which the import map resolves.
    content = path.read_bytes().replace(b' from "./', b' from "')
    return f"data:{MEDIA_TYPES[path.suffix]};base64,{b64encode(content).decode()}"
