-- Runs in one transaction, with the tables that format 2 lacks made at the mark.

{tables}

ALTER TABLE tasks ADD removed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE links ADD id_parameter TEXT;
ALTER TABLE visits ADD ended REAL;
ALTER TABLE answers ADD consent INTEGER;
ALTER TABLE reviews ADD list_version TEXT;

UPDATE links SET id_parameter = 'PROLIFIC_PID' WHERE platform = 'prolific';
-- Format 2 kept only the last agreement, so the text that covered earlier answers is not known.
INSERT INTO consents (visit, text, given) SELECT key, consent, consented FROM visits WHERE consent IS NOT NULL;
UPDATE answers SET consent = (SELECT consent FROM visits WHERE key = visit AND consented <= submitted);

ALTER TABLE visits DROP consent;
ALTER TABLE visits DROP consented;
ALTER TABLE visits DROP return_to;
ALTER TABLE drafts DROP edited;
