ALTER TABLE sessions ADD COLUMN task TEXT NOT NULL DEFAULT '';
-- The task at the top of the tree, for a child.
ALTER TABLE sessions ADD COLUMN root TEXT;
-- The session that this one retries, resumes or wakes from, unless it begins a new task.
ALTER TABLE sessions ADD COLUMN previous TEXT;
ALTER TABLE sessions ADD COLUMN work_unit TEXT;
-- NULL unless the session is held. Then it is when the hold ends by itself, or the largest integer.
ALTER TABLE sessions ADD COLUMN held INTEGER;

UPDATE sessions SET
    task = id,
    previous = CASE WHEN json_valid(entry) THEN entry ->> '$.summary.retry_of' END,
    work_unit = CASE WHEN json_valid(entry) THEN entry ->> '$.summary.work_unit' END;

CREATE INDEX sessions_by_task ON sessions (task);
CREATE INDEX sessions_by_root ON sessions (root) WHERE root IS NOT NULL;
CREATE INDEX sessions_by_previous ON sessions (previous) WHERE previous IS NOT NULL;
CREATE INDEX sessions_by_work_unit ON sessions (work_unit) WHERE work_unit IS NOT NULL;
CREATE INDEX sessions_held ON sessions (held) WHERE held IS NOT NULL;
CREATE INDEX sessions_hidden ON sessions (position) WHERE held IS NOT NULL AND previous IS NOT NULL;

-- The tasks that each held session waits for.
CREATE TABLE awaited (
    session      TEXT NOT NULL,
    task         TEXT NOT NULL,
    must_succeed INTEGER NOT NULL,
    PRIMARY KEY (session, task)
) STRICT, WITHOUT ROWID;
CREATE INDEX awaited_by_task ON awaited (task);

-- Children's questions, failures and stalls, while their parents may still deal with them.
CREATE TABLE concerns (
    position INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    concern  TEXT NOT NULL
) STRICT;
