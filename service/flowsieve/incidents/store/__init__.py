"""One SQLite file for incidents, leads, triage, allow entries, read positions and alerts."""

from flowsieve.incidents.store.database import Database
from flowsieve.incidents.store.folder import state_root
from flowsieve.incidents.store.store import Store
from flowsieve.incidents.store.triage import decided_incidents

__all__ = ["Database", "Store", "decided_incidents", "state_root"]
