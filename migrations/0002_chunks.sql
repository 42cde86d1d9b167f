-- Reports move into chunks, and one table of partials takes the place of roll-ups, summaries and digests. Between this
-- file and the next, lib/store/migrate.c converts the rows of the old table `profile`.

DROP TRIGGER profile_added;
DROP TRIGGER profile_removed;
DROP TRIGGER series_added;
DROP TRIGGER series_removed;
DROP TABLE rollup;
DROP TABLE summary;
DROP TABLE chore;
DROP INDEX profile_by_time;
DROP INDEX profile_to_drop;

-- Reports and revisions draw their numbers from one counter, and none is used twice. The last one drawn is the greatest
-- of this and the services' revisions.
ALTER TABLE state RENAME COLUMN revision TO last_id;
ALTER TABLE state DROP COLUMN series;
UPDATE state SET last_id = ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'profile'), 0);
UPDATE service SET revision = (SELECT last_id FROM state);

-- lib/store/index/service.h explains these.
ALTER TABLE service RENAME COLUMN reach_ms TO lookback_ms;
ALTER TABLE service ADD COLUMN span_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE service ADD COLUMN compacted_until_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE service ADD COLUMN delay_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE service ADD COLUMN profiles INTEGER NOT NULL DEFAULT 0;
ALTER TABLE service ADD COLUMN vanished INTEGER NOT NULL DEFAULT 0;
ALTER TABLE service ADD COLUMN out_of_memory INTEGER NOT NULL DEFAULT 0;

ALTER TABLE series DROP COLUMN profiles;

-- The index on labels.
CREATE TABLE posting (
    service INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    series INTEGER NOT NULL,
    PRIMARY KEY (service, key, value, series)
) STRICT, WITHOUT ROWID;

ALTER TABLE process ADD COLUMN host TEXT;
ALTER TABLE process ADD COLUMN command BLOB;
ALTER TABLE process ADD COLUMN pid INTEGER;
ALTER TABLE process ADD COLUMN parent_pid INTEGER;
ALTER TABLE process ADD COLUMN started_ms INTEGER;
-- lib/store/ingest/history.h explains these.
ALTER TABLE process ADD COLUMN anonymous INTEGER NOT NULL DEFAULT 0;
ALTER TABLE process ADD COLUMN ending INTEGER NOT NULL DEFAULT 0;
ALTER TABLE process ADD COLUMN marked_ms INTEGER;
ALTER TABLE process ADD COLUMN disorder_ms INTEGER;
ALTER TABLE process ADD COLUMN removed_sequence INTEGER;
ALTER TABLE process ADD COLUMN removed_ms INTEGER;
ALTER TABLE process ADD COLUMN drop_ms INTEGER;
-- Set while it has the name that version 0.1.0 gave it: its last sequence number then, or -1.
ALTER TABLE process ADD COLUMN old_sequence INTEGER;
CREATE INDEX process_by_host ON process (service, host) WHERE host IS NOT NULL;
CREATE INDEX process_to_drop ON process (drop_ms) WHERE drop_ms IS NOT NULL;
CREATE INDEX process_dropping ON process (dropped) WHERE dropped > 0;

-- This count is now the one that the last sweep found.
ALTER TABLE catalog RENAME COLUMN profiles TO swept_profiles;
-- The time of the first report that used it.
ALTER TABLE module ADD COLUMN first_ms INTEGER;

-- The next file names this `profile`. It finds a repeat, and the chunk of a profile that is asked for by its id.
CREATE TABLE new_profile (
    id INTEGER PRIMARY KEY,
    process INTEGER NOT NULL REFERENCES process,
    catalog INTEGER NOT NULL REFERENCES catalog,
    time_ms INTEGER NOT NULL,
    identity BLOB NOT NULL UNIQUE
) STRICT;

-- Reports of one process; see lib/store/db/chunk.h. The indexed columns seldom change while it fills.
CREATE TABLE chunk (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL REFERENCES service,
    process INTEGER NOT NULL REFERENCES process,
    series INTEGER NOT NULL,   -- 0 for a baseline
    first_ms INTEGER NOT NULL, -- the time of its first report
    from_ms INTEGER NOT NULL,  -- the whole hours in which its reports lie or stand
    until_ms INTEGER NOT NULL,
    detail_ms INTEGER,         -- unless it is past keep-detail: when the reports of its first hour have ceased to stand
    summary BLOB NOT NULL,
    data BLOB NOT NULL
) STRICT;
CREATE INDEX chunk_by_service ON chunk (service, until_ms, from_ms);
CREATE INDEX chunk_by_series ON chunk (series, until_ms, from_ms);
CREATE INDEX chunk_by_process ON chunk (process, until_ms, from_ms);
CREATE INDEX chunk_by_age ON chunk (service, first_ms) WHERE series != 0;
CREATE INDEX chunk_by_detail ON chunk (detail_ms, series) WHERE detail_ms IS NOT NULL;

-- A sum for one scope and period; see lib/store/aggregates/partials.h.
CREATE TABLE partial (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    kind INTEGER NOT NULL,    -- enum sum_kind
    from_ms INTEGER NOT NULL,
    until_ms INTEGER NOT NULL,
    hour_ms INTEGER,          -- if set, it takes the place of downsampled reports of that hour, and must stay
    through INTEGER NOT NULL, -- it has no report with a higher id
    catalog INTEGER REFERENCES catalog, -- NULL for totals, and where the service's own partial serves this scope
    source INTEGER NOT NULL,
    fields INTEGER NOT NULL,
    short_lived INTEGER NOT NULL,
    members BLOB NOT NULL,    -- of an instant: the ids of its reports, as varints of the steps between them
    data BLOB NOT NULL        -- see lib/store/db/block.h, or for totals lib/store/aggregates/totals.h
) STRICT;
CREATE INDEX partial_compacted ON partial (scope, kind, from_ms, until_ms DESC) WHERE hour_ms IS NULL;
CREATE INDEX partial_downsampled ON partial (scope, hour_ms) WHERE hour_ms IS NOT NULL;

-- A window of time that compaction has yet to look at.
CREATE TABLE due_window (
    service INTEGER NOT NULL,
    level INTEGER NOT NULL,
    from_ms INTEGER NOT NULL,
    due_ms INTEGER NOT NULL,
    PRIMARY KEY (service, level, from_ms)
) STRICT, WITHOUT ROWID;
CREATE INDEX due_window_by_time ON due_window (due_ms, level);

-- Hides the selected reports until they are purged; see lib/store/retention/tombstones.h.
CREATE TABLE tombstone (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL REFERENCES service,
    selection BLOB NOT NULL,
    through INTEGER NOT NULL, -- it hides no report with a higher id
    expires INTEGER NOT NULL  -- it is the retention's or the size cap's
) STRICT;

-- What users have deleted, so that a collector's resend does not bring it back; see lib/store/index/deletions.h.
CREATE TABLE deletion (
    id INTEGER PRIMARY KEY,
    service TEXT NOT NULL,    -- its name, as the service itself may be gone
    from_ms INTEGER NOT NULL, -- the deleted reports lay between these times
    until_ms INTEGER NOT NULL,
    selection BLOB NOT NULL
) STRICT;
