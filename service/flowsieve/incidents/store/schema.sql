-- Several servers may share the file. Each is an owner, and holds a lock file while it runs.
CREATE TABLE IF NOT EXISTS owners (
    owner INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    started_at REAL NOT NULL
);

-- Only short columns, so that a filter can read all rows quickly.
CREATE TABLE IF NOT EXISTS incidents (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner INTEGER NOT NULL,
    site TEXT NOT NULL,
    host TEXT,
    at_home INTEGER NOT NULL,
    family TEXT NOT NULL,
    severity INTEGER NOT NULL,
    status TEXT NOT NULL,
    triage TEXT NOT NULL,
    allowed_by TEXT,
    first_seen REAL NOT NULL,
    last_seen REAL NOT NULL,
    active_at REAL NOT NULL,
    due_at REAL,
    size INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS incidents_by_time ON incidents
    (first_seen, number, status, triage, family, severity, site, last_seen, allowed_by);
CREATE INDEX IF NOT EXISTS incidents_by_severity ON incidents
    (severity, first_seen, number, status, triage, family, site, last_seen, allowed_by);
CREATE INDEX IF NOT EXISTS incidents_by_host ON incidents
    (host, site, status, triage, allowed_by, severity, last_seen, at_home, family, first_seen);
CREATE INDEX IF NOT EXISTS incidents_open ON incidents
    (owner, due_at, family, severity) WHERE due_at IS NOT NULL;

CREATE TABLE IF NOT EXISTS incident_details (
    number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    announced BLOB NOT NULL,
    note TEXT NOT NULL,
    record BLOB NOT NULL
);

-- Every address that an incident's record lists.
CREATE TABLE IF NOT EXISTS incident_hosts (
    number INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,
    address BLOB NOT NULL,
    PRIMARY KEY (number, address)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS incident_hosts_by_address ON incident_hosts (address);

-- Incidents of version 0.1, for which the tracker may have no state.
CREATE TABLE IF NOT EXISTS migrated (
    id TEXT PRIMARY KEY REFERENCES incidents (id) ON DELETE CASCADE,
    owner INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS leads (
    id TEXT NOT NULL UNIQUE,
    site TEXT NOT NULL,
    host TEXT,
    at_home INTEGER NOT NULL,
    source BLOB,
    destination BLOB,
    family TEXT,
    score REAL NOT NULL,
    first_seen REAL NOT NULL,
    last_seen REAL NOT NULL,
    active_at REAL NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS leads_by_score ON leads
    (score, id, site, host, at_home, source, destination, family, first_seen, last_seen, active_at);
CREATE INDEX IF NOT EXISTS leads_by_host ON leads (host, site, at_home, score, last_seen);

CREATE TABLE IF NOT EXISTS states (
    owner INTEGER NOT NULL,
    site TEXT NOT NULL,
    key TEXT NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (owner, site, key)
);

CREATE TABLE IF NOT EXISTS positions (
    owner INTEGER NOT NULL,
    source BLOB NOT NULL,
    position BLOB NOT NULL,
    PRIMARY KEY (owner, source)
);

-- An entry with an owner comes from that server's settings. The others apply to all servers.
CREATE TABLE IF NOT EXISTS allow_entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner INTEGER,
    entry TEXT NOT NULL,
    note TEXT NOT NULL,
    created REAL NOT NULL,
    expires REAL
);

CREATE TABLE IF NOT EXISTS subscriptions (
    owner INTEGER NOT NULL,
    sink TEXT NOT NULL,
    receiver TEXT NOT NULL,
    lowest INTEGER NOT NULL,
    once INTEGER NOT NULL,
    PRIMARY KEY (owner, sink)
);

-- `body` is a notice, or with `formatted` a line that version 0.1 made for the sink.
CREATE TABLE IF NOT EXISTS alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    owner INTEGER NOT NULL,
    sink TEXT NOT NULL,
    created REAL NOT NULL,
    size INTEGER NOT NULL,
    rejection TEXT,
    formatted INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS alerts_by_sink ON alerts (sink, owner, rejection, number, size, created);
