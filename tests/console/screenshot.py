"""Make docs/images/console.png from the demo: python -m tests.console.screenshot"""

import io
from pathlib import Path

from PIL import Image
from tests.console.browser import chromium
from tests.support.server import running_server

PICTURE = Path(__file__).parents[2] / "docs/images/console.png"
WIDTH, GAP = 1280, 14

if __name__ == "__main__":
    with running_server(command="demo") as server, chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 1000})

        def picture(top, last):
            """From `top` to the foot of the element `last`."""
            box = page.locator(last).first.bounding_box()
            clip = {
                "x": 0,
                "y": top,
                "width": WIDTH,
                "height": box["y"] + box["height"] + GAP - top,
            }
            return Image.open(io.BytesIO(page.screenshot(clip=clip)))

        page.goto(server.url, wait_until="networkidle")
        hosts = picture(0, ".card")
        page.goto(f"{server.url}/#/incidents")
        page.get_by_role("link", name="Beacon").click()
        page.get_by_text("Next new incident").wait_for()
        beacon = picture(page.locator(".heading").bounding_box()["y"] - 4, ".columns > div > .card")
    both = Image.new("RGB", (WIDTH, hosts.height + GAP + beacon.height), hosts.getpixel((0, 100)))
    both.paste(hosts)
    both.paste(beacon, (0, hosts.height + GAP))
    both.save(PICTURE, optimize=True)
