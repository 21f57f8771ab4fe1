-- For pages of the history with one filter.
CREATE INDEX sessions_by_outcome ON sessions (outcome);
CREATE INDEX sessions_of_profile ON sessions (profile);

-- What each sealed session spent on each day in UTC. Its tokens count on the day that it ended.
CREATE TABLE spending (
    day     TEXT NOT NULL,
    id      TEXT NOT NULL,
    profile TEXT NOT NULL,
    usd     REAL NOT NULL,
    tokens  REAL NOT NULL,
    PRIMARY KEY (day, id)
) STRICT, WITHOUT ROWID;

INSERT INTO spending
SELECT day, id, profile, total(usd), total(tokens)
FROM (
    SELECT days.key AS day, sessions.id, profile, days.value AS usd, 0 AS tokens
    FROM sessions, json_each(entry, '$.summary.usage.usd_by_day') AS days
    WHERE ended IS NOT NULL
    UNION ALL
    SELECT date(ended / 1000000, 'unixepoch'), sessions.id, profile, 0, counts.value
    FROM sessions, json_each(entry, '$.summary.usage') AS counts
    WHERE ended IS NOT NULL AND counts.key GLOB '*_tokens' AND counts.value > 0
)
GROUP BY id, day;
