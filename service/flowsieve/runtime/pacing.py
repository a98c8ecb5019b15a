"""How often to repeat background work, which holds up requests for as long as it runs."""

SHORTEST_PAUSE = 0.25
_PAUSE_PER_CPU_SECOND = 400


def pause_after(cpu_seconds: float, longest: float) -> float:
    """Keep the work to a quarter of a percent of the time, unless that means too long a wait."""
    return min(max(cpu_seconds * _PAUSE_PER_CPU_SECOND, SHORTEST_PAUSE), longest)
