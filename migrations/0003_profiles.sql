-- Ends what the file before this one began.

DROP TABLE profile;
ALTER TABLE new_profile RENAME TO profile;
