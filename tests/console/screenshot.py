"""Make docs/images/console.png from invented flows: python -m tests.console.screenshot"""

import io
import math
from pathlib import Path

from PIL import Image
from tests.console.browser import chromium
from tests.support import traffic
from tests.support.server import running_server
from tests.support.traffic import DOWNLOAD, OUTSIDER, SYN, at_random, flows, host

PICTURE = Path(__file__).parents[2] / "docs/images/console.png"
ATTACKS = {
    2: traffic.background(),
    5: traffic.port_scan(1000, source="10.0.4.31", destination="10.0.0.20", at=900),
    8: flows(90, SYN, at_random(20), "10.0.7.18", OUTSIDER, 4444, id=lambda n: f"Cq4Tz{n}xKd2"),
    11: flows(9000, SYN, 0.002, source=host, destination="10.0.0.80", port=443),
}

if __name__ == "__main__":
    with running_server("--alerts", "none") as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 400})
        page.goto(server.url)
        for turn in range(36):
            count = round(3000 + 900 * math.sin(turn / 3))
            records = flows(count, DOWNLOAD, 0.01, destination=host, port=443, at=turn * 60)
            server.client.post("/classify", json=records + ATTACKS.get(turn - 22, []))
            page.wait_for_timeout(400)
        page.locator("summary", has_text="botnet").click()
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)
