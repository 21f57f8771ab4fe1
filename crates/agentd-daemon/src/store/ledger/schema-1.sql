-- Times are microseconds since 1970. The order of `position` is the order of arrival.
CREATE TABLE sessions (
    position   INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    profile    TEXT NOT NULL,
    outcome    TEXT,    -- NULL until sealed
    ended      INTEGER, -- NULL until sealed
    entry      TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_by_end ON sessions (ended);
CREATE INDEX sessions_by_profile ON sessions (profile, outcome);

CREATE TABLE last_fires (
    profile TEXT PRIMARY KEY,
    time    INTEGER NOT NULL
) STRICT;

CREATE TABLE skipped_fires (
    position INTEGER PRIMARY KEY,
    fire     TEXT NOT NULL
) STRICT;

CREATE INDEX sessions_to_publish ON sessions (position)
    WHERE entry ->> '$.publication.status' IN ('waiting', 'pushing', 'failed');

-- A receiver is known by a digest of its settings, and failing that by its place in the config.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY,
    receiver TEXT NOT NULL,
    place    INTEGER NOT NULL,
    queued   INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    notice   TEXT NOT NULL
) STRICT;

-- The trouble that each receiver has been told of today, and that has not been mended since.
CREATE TABLE told (
    profile  TEXT NOT NULL,
    event    TEXT NOT NULL,
    receiver TEXT NOT NULL,
    trouble  TEXT NOT NULL,
    day      INTEGER NOT NULL,
    PRIMARY KEY (profile, event, receiver, trouble)
) STRICT;
