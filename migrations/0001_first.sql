-- The store. docs/store.md explains how the tables work together. Times are milliseconds since 1970.

CREATE TABLE state (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL, -- counts changes; services take their revision from it
    series INTEGER NOT NULL,   -- rows of that table
    clock_ms INTEGER           -- the trusted time of the last write
) STRICT;
INSERT INTO state VALUES (1, 0, 0, NULL);

CREATE TABLE service (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0,
    reach_ms INTEGER NOT NULL DEFAULT 0,       -- no report stands for longer than this after its time
    coarse_until_ms INTEGER NOT NULL DEFAULT 0 -- before this hour, answers cover whole hours
) STRICT;

CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL REFERENCES service,
    labels BLOB NOT NULL, -- key, NUL, value, NUL, and so on, by key
    profiles INTEGER NOT NULL DEFAULT 0,
    UNIQUE (service, labels)
) STRICT;

CREATE TABLE process (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL REFERENCES service,
    name TEXT NOT NULL,
    by_time INTEGER NOT NULL DEFAULT 0, -- its sequence numbers repeat or have been missing, so they order nothing
    dropped INTEGER NOT NULL DEFAULT 0,
    UNIQUE (service, name)
) STRICT;

-- The stacks of one build of one service. Modules, locations and stacks are numbered from 0 inside a catalog, and
-- their id is catalog << 32 | number.
CREATE TABLE catalog (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL REFERENCES service,
    build BLOB NOT NULL,
    stacks INTEGER NOT NULL DEFAULT 0,
    profiles INTEGER NOT NULL DEFAULT 0,
    removed INTEGER NOT NULL DEFAULT 0, -- profiles that went since unused stacks were last swept out
    UNIQUE (service, build)
) STRICT;
CREATE INDEX catalog_to_sweep ON catalog (id) WHERE removed > 0;

CREATE TABLE module (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL,
    content BLOB NOT NULL, -- the build id
    path TEXT NOT NULL
) STRICT;

CREATE TABLE location (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL,
    content BLOB NOT NULL -- see lib/store/entries.h
) STRICT;

CREATE TABLE stack (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL,
    content BLOB NOT NULL -- location numbers as varints, leaf first
) STRICT;

-- A dump, or a digest of dumps whose own blocks are gone. Ids are never used again: roll-ups rely on that.
CREATE TABLE profile (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    service INTEGER NOT NULL REFERENCES service,
    series INTEGER NOT NULL REFERENCES series,
    catalog INTEGER NOT NULL REFERENCES catalog,
    process INTEGER REFERENCES process, -- NULL for a digest
    time_ms INTEGER NOT NULL,
    source INTEGER NOT NULL,
    fields INTEGER NOT NULL,
    traits INTEGER NOT NULL,           -- enum trait
    detail INTEGER NOT NULL DEFAULT 0, -- enum detail

    -- What follows from the reports around it in its process.
    from_ms INTEGER NOT NULL, -- its in-use values stand from here
    end_ms INTEGER NOT NULL,  -- up to here
    next_ms INTEGER,          -- the earliest time among the later reports
    base INTEGER,             -- the profile whose counters are subtracted from its own
    counted BLOB,             -- the totals after that subtraction

    rank INTEGER, -- rank and place are the process's own order
    place BLOB,
    identity BLOB UNIQUE,
    sequence INTEGER,
    position INTEGER,
    interval_ms INTEGER,
    arrived_ms INTEGER,
    drop_ms INTEGER, -- when it stops waiting, as a baseline, for a further report
    stacks INTEGER,
    dump_bytes INTEGER,
    totals BLOB -- as reported: a varint for each summed field
) STRICT;
CREATE INDEX profile_by_time ON profile
    (service, time_ms, series, catalog, process, source, fields, traits, detail, from_ms, end_ms, base)
    WHERE detail != 4;
CREATE INDEX profile_by_process ON profile (process, rank, place);
CREATE INDEX profile_by_detail ON profile (detail, end_ms);
CREATE INDEX profile_to_drop ON profile (drop_ms) WHERE drop_ms IS NOT NULL;

CREATE TABLE block (
    id INTEGER PRIMARY KEY REFERENCES profile,
    data BLOB NOT NULL -- see lib/store/block.h
) STRICT;

-- A cached sum of terms; see lib/store/plan.h. It may be deleted at any time, with the summaries of its time.
CREATE TABLE rollup (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    catalog INTEGER NOT NULL REFERENCES catalog,
    start_ms INTEGER NOT NULL, -- with the level, the cell of time that its profiles are from
    level INTEGER NOT NULL,
    kind INTEGER NOT NULL,     -- enum term_kind
    count INTEGER NOT NULL,
    first INTEGER NOT NULL,    -- the profile of its first term
    terms BLOB NOT NULL,
    data BLOB NOT NULL
) STRICT;
CREATE INDEX rollup_by_time ON rollup (catalog, level, start_ms, kind, count, first);

-- What answers need of a whole cell of time; see lib/store/summary.h. Any of them may be deleted at any time.
CREATE TABLE summary (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL REFERENCES service,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    reach_ms INTEGER NOT NULL, -- the end of the cell, or of the last report in it to stand
    data BLOB NOT NULL
) STRICT;
CREATE INDEX summary_by_time ON summary (service, start_ms, end_ms DESC, reach_ms);

-- A cell of time whose roll-ups need a look.
CREATE TABLE chore (
    level INTEGER NOT NULL,
    service INTEGER NOT NULL,
    start_ms INTEGER NOT NULL,
    due_ms INTEGER NOT NULL,
    marks INTEGER NOT NULL DEFAULT 1, -- tells whether it was asked for again while it ran
    PRIMARY KEY (level, service, start_ms)
) STRICT, WITHOUT ROWID;
CREATE INDEX chore_by_due ON chore (level, due_ms);

-- How far an aggregator has applied a stream; see lib/store/bookmark.h.
CREATE TABLE bookmark (
    stream TEXT PRIMARY KEY,
    shard INTEGER NOT NULL,
    shards INTEGER NOT NULL,
    applied INTEGER NOT NULL,
    applied_ns INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    set_aside INTEGER NOT NULL,
    missing_before_ms INTEGER
) STRICT, WITHOUT ROWID;

CREATE TRIGGER profile_added AFTER INSERT ON profile BEGIN
    UPDATE series SET profiles = profiles + 1 WHERE id = new.series;
    UPDATE catalog SET profiles = profiles + 1 WHERE id = new.catalog;
END;

CREATE TRIGGER profile_removed AFTER DELETE ON profile BEGIN
    DELETE FROM block WHERE id = old.id;
    UPDATE series SET profiles = profiles - 1 WHERE id = old.series;
    DELETE FROM series WHERE id = old.series AND profiles = 0;
    UPDATE catalog SET profiles = profiles - 1, removed = removed + 1 WHERE id = old.catalog;
    DELETE FROM process WHERE id = old.process AND NOT EXISTS (SELECT 1 FROM profile WHERE process = old.process);
END;

CREATE TRIGGER series_added AFTER INSERT ON series BEGIN
    UPDATE state SET series = series + 1;
END;

CREATE TRIGGER series_removed AFTER DELETE ON series BEGIN
    UPDATE state SET series = series - 1;
END;
