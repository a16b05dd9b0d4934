-- Runs in one transaction, with today's tables made at the mark.

DROP INDEX tasks_by_need;
DROP INDEX leases_by_annotator;
DROP INDEX answers_by_status;
ALTER TABLE settings RENAME TO old_settings;
ALTER TABLE images RENAME TO old_images;
ALTER TABLE tasks RENAME TO old_tasks;
ALTER TABLE leases RENAME TO old_leases;
ALTER TABLE answers RENAME TO old_answers;

{tables}

INSERT INTO settings SELECT * FROM old_settings;
INSERT INTO images SELECT * FROM old_images;
INSERT INTO tasks (id, image, content, answered) SELECT * FROM old_tasks;
INSERT INTO workers (name) SELECT DISTINCT annotator FROM old_leases;
INSERT INTO leases (token, task, annotator, state, expires, swapped) SELECT * FROM old_leases;
INSERT INTO answers (id, token, image, emotion, explanation, words, speaker, submitted, status, reviewer, reviewed)
    SELECT * FROM old_answers;
INSERT INTO reviews (answer, status, reviewer, reviewed)
    SELECT id, status, reviewer, reviewed FROM old_answers WHERE reviewer IS NOT NULL ORDER BY reviewed;

DROP TABLE old_answers;
DROP TABLE old_leases;
DROP TABLE old_tasks;
DROP TABLE old_images;
DROP TABLE old_settings;
