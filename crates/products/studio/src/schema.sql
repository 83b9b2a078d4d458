BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS wallet (
    id        INTEGER PRIMARY KEY CHECK (id = 1),
    available INTEGER NOT NULL CHECK (available >= 0),
    tokens    INTEGER NOT NULL
) STRICT;
INSERT OR IGNORE INTO wallet VALUES (1, 0, 0);

CREATE TABLE IF NOT EXISTS charges (
    key     TEXT PRIMARY KEY, -- the call's idempotency key
    session TEXT NOT NULL,
    credits INTEGER NOT NULL,
    state   TEXT NOT NULL CHECK (state IN ('reserved', 'settled', 'reversed'))
) STRICT;
CREATE INDEX IF NOT EXISTS reservations ON charges (session) WHERE state = 'reserved';

CREATE TABLE IF NOT EXISTS images (
    id  INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE REFERENCES charges,
    png BLOB NOT NULL
) STRICT;

COMMIT;
