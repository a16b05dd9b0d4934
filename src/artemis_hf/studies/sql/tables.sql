-- Format 3 of a study. An upgrade runs this too, for the tables and indexes that it lacks.

CREATE TABLE IF NOT EXISTS settings (content TEXT NOT NULL);
-- One row: what can change while the study runs. `secret` signs links and cookies.
CREATE TABLE IF NOT EXISTS controls (
    secret TEXT NOT NULL, paused INTEGER NOT NULL DEFAULT 0, check_every INTEGER NOT NULL DEFAULT 5,
    min_seconds REAL, example_pictures TEXT NOT NULL DEFAULT '[]'
);
-- Every version is kept, since a worker agrees to one of them.
CREATE TABLE IF NOT EXISTS texts (id INTEGER PRIMARY KEY, name TEXT NOT NULL, content TEXT NOT NULL, written REAL NOT NULL);

CREATE TABLE IF NOT EXISTS images (id INTEGER PRIMARY KEY, art_style TEXT, painting TEXT NOT NULL, file_name TEXT NOT NULL);
-- `answered` counts the answers that are not rejected. Only an attention check has `expected`, or is `removed`.
CREATE TABLE IF NOT EXISTS tasks (
    id INTEGER PRIMARY KEY, image INTEGER NOT NULL REFERENCES images, content TEXT NOT NULL,
    answered INTEGER NOT NULL DEFAULT 0, expected TEXT, removed INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS tasks_by_need ON tasks (answered, id) WHERE expected IS NULL;
CREATE INDEX IF NOT EXISTS checks_by_use ON tasks (answered, id) WHERE expected IS NOT NULL;

-- `platform_id` is spelled as the platform spells it, for paying.
CREATE TABLE IF NOT EXISTS workers (name TEXT PRIMARY KEY, platform TEXT, platform_id TEXT, blocked INTEGER NOT NULL DEFAULT 0);
-- An invitation has an `invitee`, and a platform's link an `id_parameter`. An old link for MTurk has neither.
CREATE TABLE IF NOT EXISTS links (
    id TEXT PRIMARY KEY, platform TEXT NOT NULL, invitee TEXT, quota INTEGER NOT NULL, completion_code TEXT,
    return_to TEXT, expires REAL, revoked INTEGER NOT NULL DEFAULT 0, id_parameter TEXT
);
-- One submission on Prolific, one worker's use of another link, or all the work of an account.
-- It has `ended` if the worker was given the completion code because the tasks ran out.
CREATE TABLE IF NOT EXISTS visits (
    key TEXT PRIMARY KEY, worker TEXT NOT NULL REFERENCES workers, link TEXT REFERENCES links,
    submission TEXT NOT NULL, batch TEXT, started REAL NOT NULL, instructed INTEGER NOT NULL DEFAULT 0, ended REAL
);
CREATE INDEX IF NOT EXISTS visits_by_worker ON visits (worker);
-- Every agreement and refusal. `text` is the id of the consent text, 0 for the default, and null for a refusal.
CREATE TABLE IF NOT EXISTS consents (id INTEGER PRIMARY KEY, visit TEXT NOT NULL REFERENCES visits, text INTEGER, given REAL NOT NULL);
CREATE INDEX IF NOT EXISTS consents_by_visit ON consents (visit);
-- A cookie is valid while its `key` is here, and its `stamp` fits the account's password.
CREATE TABLE IF NOT EXISTS logins (key TEXT PRIMARY KEY, name TEXT NOT NULL, stamp TEXT, expires REAL NOT NULL);

-- `swapped` shows the second speaker's caption first.
CREATE TABLE IF NOT EXISTS leases (
    token TEXT PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, annotator TEXT NOT NULL REFERENCES workers,
    state TEXT NOT NULL CHECK (state IN ('open', 'answered', 'skipped')), expires REAL NOT NULL,
    swapped INTEGER NOT NULL, started REAL, UNIQUE (task, annotator)
);
CREATE INDEX IF NOT EXISTS leases_by_annotator ON leases (annotator, state);
CREATE TABLE IF NOT EXISTS drafts (
    token TEXT NOT NULL REFERENCES leases, visit TEXT NOT NULL REFERENCES visits, content TEXT NOT NULL,
    PRIMARY KEY (token, visit)
);

-- `image` is null for "No Image Available". `words` is the explanation as repeats are compared.
-- `consent` is the text that covers it. An erased answer's id is never used again, since an open review page may still name it.
CREATE TABLE IF NOT EXISTS answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT NOT NULL UNIQUE REFERENCES leases,
    image INTEGER REFERENCES images, emotion TEXT, explanation TEXT, words TEXT UNIQUE, speaker INTEGER,
    submitted REAL NOT NULL, status TEXT NOT NULL CHECK (status IN ('pending', 'approved', 'rejected')),
    reviewer TEXT, reviewed REAL, seconds REAL, visit TEXT REFERENCES visits, consent INTEGER
);
CREATE INDEX IF NOT EXISTS answers_by_status ON answers (status, id);
CREATE INDEX IF NOT EXISTS answers_by_image ON answers (image);
CREATE INDEX IF NOT EXISTS answers_by_visit ON answers (visit);
CREATE TABLE IF NOT EXISTS flags (
    answer INTEGER NOT NULL REFERENCES answers, kind TEXT NOT NULL, detail TEXT NOT NULL, PRIMARY KEY (answer, kind)
);
-- A verdict on a whole list has the `list_version` that the reviewer saw.
CREATE TABLE IF NOT EXISTS reviews (
    id INTEGER PRIMARY KEY, answer INTEGER NOT NULL REFERENCES answers, status TEXT NOT NULL,
    reviewer TEXT NOT NULL, reviewed REAL NOT NULL, list_version TEXT
);
CREATE INDEX IF NOT EXISTS reviews_by_answer ON reviews (answer);
