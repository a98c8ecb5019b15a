"""Event time: each site's clock, and how counts decay."""

from flowsieve.compiled import helper
from flowsieve.context.records import DAY, HOUR, MINUTE, Row

_VOTES_TO_JUMP = 3


@helper
def is_timely(site: Row, start: float, duration: float) -> bool:
    """Move the site's clock on, unless this time is far from it.

    A wild time would age every summary that it touches. So the clock jumps only when several
    records in a row agree on the new time.
    """
    ahead = start - site["last"]
    site["records"] += 1
    if site["records"] <= _VOTES_TO_JUMP and (site["records"] == 1 or abs(ahead) > 4 * DAY):
        site["first"] = site["last"] = start
        site["longest_pause"], ahead = DAY, 0.0
    elif ahead > HOUR + 4 * site["longest_pause"] or ahead + duration < -DAY:
        agrees = abs(start - site["jump_to"]) < DAY
        site["jump_votes"] = site["jump_votes"] + 1 if agrees else 1
        site["jump_to"] = start
        if site["jump_votes"] < _VOTES_TO_JUMP:
            return False
        site["last"], ahead = start, min(abs(ahead), DAY)
    site["jump_votes"] = 0
    site["longest_pause"] = max(site["longest_pause"] * 0.8, min(ahead, DAY))
    late = min(max(-ahead - duration, 0.0), 10 * MINUTE)
    site["lateness"] += (late - site["lateness"]) / 64
    site["last"] = max(site["last"], start)
    site["expiry"] = site["last"] + 30 * DAY
    return True


@helper
def advance(row: Row, now: float) -> tuple[float, float, float]:
    """Bring a row up to `now`. Give what is left of counts a minute, an hour and a day."""
    elapsed = now - row["last"]
    if elapsed <= 0:
        if elapsed < -30 * DAY:  # The site's clock has jumped back.
            row["first"] += elapsed
            row["last"] = now
        return 1.0, 1.0, 1.0
    row["last"] = now
    return _left(elapsed * (1 / MINUTE)), _left(elapsed * (1 / HOUR)), _left(elapsed * (1 / DAY))


@helper
def _left(x: float) -> float:
    """Close to exp(-x), and several times quicker."""
    return 1 / (1 + x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24)))))
