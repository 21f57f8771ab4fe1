-- What a search looks through. `position` is the session's, and so is the rowid in `trigrams`.
CREATE TABLE documents (
    position INTEGER PRIMARY KEY,
    id       TEXT NOT NULL,
    task     TEXT NOT NULL,
    texts    TEXT NOT NULL
) STRICT;

-- Only which documents have each run of three characters. Its places would take far more room.
CREATE VIRTUAL TABLE trigrams USING fts5 (
    texts, content = '', contentless_delete = 1, detail = none,
    tokenize = 'trigram case_sensitive 1'
);

-- The positions whose documents are out of date. Making one reads the record, so it is done later.
CREATE TABLE unindexed (position INTEGER PRIMARY KEY) STRICT;
INSERT INTO unindexed SELECT position FROM sessions;

CREATE TRIGGER index_new_session AFTER INSERT ON sessions BEGIN
    INSERT INTO unindexed VALUES (new.position) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER index_sealed_or_woken_session AFTER UPDATE OF ended, position ON sessions
WHEN new.ended IS NOT old.ended OR new.position != old.position BEGIN
    INSERT INTO unindexed VALUES (old.position), (new.position) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER unindex_pruned_session AFTER DELETE ON sessions BEGIN
    INSERT INTO unindexed VALUES (old.position) ON CONFLICT DO NOTHING;
END;
