-- What users have deleted, so that a collector's resend does not bring it back; see lib/store/index/deletions.h.
CREATE TABLE deletion (
    id INTEGER PRIMARY KEY,
    service TEXT NOT NULL,    -- its name, as the service itself may be gone
    from_ms INTEGER NOT NULL, -- the deleted reports lay between these times
    until_ms INTEGER NOT NULL,
    selection BLOB NOT NULL
) STRICT;
