-- Format 2 of a study.

CREATE TABLE settings (content TEXT NOT NULL);
-- One row: what can change while the study runs. `secret` signs links and cookies.
CREATE TABLE controls (
    secret TEXT NOT NULL, paused INTEGER NOT NULL DEFAULT 0, check_every INTEGER NOT NULL DEFAULT 5,
    min_seconds REAL, example_pictures TEXT NOT NULL DEFAULT '[]'
);
-- Every version is kept, since a worker agrees to one of them.
CREATE TABLE texts (id INTEGER PRIMARY KEY, name TEXT NOT NULL, content TEXT NOT NULL, written REAL NOT NULL);

CREATE TABLE images (id INTEGER PRIMARY KEY, art_style TEXT, painting TEXT NOT NULL, file_name TEXT NOT NULL);
-- `answered` counts the answers that are not rejected. Only an attention check has `expected`.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, image INTEGER NOT NULL REFERENCES images, content TEXT NOT NULL,
    answered INTEGER NOT NULL DEFAULT 0, expected TEXT
);
CREATE INDEX tasks_by_need ON tasks (answered, id) WHERE expected IS NULL;
CREATE INDEX checks_by_use ON tasks (answered, id) WHERE expected IS NOT NULL;

-- `platform_id` is spelled as the platform spells it, for paying.
CREATE TABLE workers (name TEXT PRIMARY KEY, platform TEXT, platform_id TEXT, blocked INTEGER NOT NULL DEFAULT 0);
-- Only an invitation has an `invitee`.
CREATE TABLE links (
    id TEXT PRIMARY KEY, platform TEXT NOT NULL, invitee TEXT, quota INTEGER NOT NULL, completion_code TEXT,
    return_to TEXT, expires REAL, revoked INTEGER NOT NULL DEFAULT 0
);
-- One submission on Prolific, one assignment on MTurk, one invitation, or all the work of an account.
CREATE TABLE visits (
    key TEXT PRIMARY KEY, worker TEXT NOT NULL REFERENCES workers, link TEXT REFERENCES links,
    submission TEXT NOT NULL, batch TEXT, return_to TEXT, started REAL NOT NULL,
    consent INTEGER REFERENCES texts, consented REAL, instructed INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX visits_by_worker ON visits (worker);

-- `swapped` shows the second speaker's caption first.
CREATE TABLE leases (
    token TEXT PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, annotator TEXT NOT NULL REFERENCES workers,
    state TEXT NOT NULL CHECK (state IN ('open', 'answered', 'skipped')), expires REAL NOT NULL,
    swapped INTEGER NOT NULL, started REAL, UNIQUE (task, annotator)
);
CREATE INDEX leases_by_annotator ON leases (annotator, state);
CREATE TABLE drafts (
    token TEXT NOT NULL REFERENCES leases, visit TEXT NOT NULL REFERENCES visits, content TEXT NOT NULL,
    edited INTEGER NOT NULL, PRIMARY KEY (token, visit)
);

-- `image` is null for "No Image Available". `words` is the explanation as repeats are compared.
-- An erased answer's id is never used again, since an open review page may still name it.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT NOT NULL UNIQUE REFERENCES leases,
    image INTEGER REFERENCES images, emotion TEXT, explanation TEXT, words TEXT UNIQUE, speaker INTEGER,
    submitted REAL NOT NULL, status TEXT NOT NULL CHECK (status IN ('pending', 'approved', 'rejected')),
    reviewer TEXT, reviewed REAL, seconds REAL, visit TEXT REFERENCES visits
);
CREATE INDEX answers_by_status ON answers (status, id);
CREATE INDEX answers_by_image ON answers (image);
CREATE INDEX answers_by_visit ON answers (visit);
CREATE TABLE flags (
    answer INTEGER NOT NULL REFERENCES answers, kind TEXT NOT NULL, detail TEXT NOT NULL, PRIMARY KEY (answer, kind)
);
CREATE TABLE reviews (
    id INTEGER PRIMARY KEY, answer INTEGER NOT NULL REFERENCES answers, status TEXT NOT NULL,
    reviewer TEXT NOT NULL, reviewed REAL NOT NULL
);
CREATE INDEX reviews_by_answer ON reviews (answer);
