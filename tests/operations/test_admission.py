import asyncio
import time

from flowsieve.http import admission


def test_a_request_that_would_wait_too_long_is_refused_undone(monkeypatch):
    monkeypatch.setattr(admission, "MAX_QUEUE_SECONDS", 0.25)
    lane, done = admission.Lane("test"), []

    async def request(name, after, takes=0):
        await asyncio.sleep(after)
        try:
            await lane.run(lambda: time.sleep(takes) or done.append(name))
        except admission.RefusalError as refusal:
            return refusal.status
        return 200

    async def burst():
        busy = await asyncio.gather(request("slow", 0, 1), request("next", 0), request("late", 0.4))
        return [*busy, await request("afterwards", 0)]

    assert asyncio.run(burst()) == [200, 429, 429, 200]
    assert done == ["slow", "afterwards"]
