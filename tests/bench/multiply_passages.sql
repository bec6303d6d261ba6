-- Fills the workspace `target` with copies of the files of `source`, until it has `passage_count`.
BEGIN;
SET LOCAL session_replication_role = replica;  -- No triggers: the terms are counted below.
SET LOCAL maintenance_work_mem = '2GB';

CREATE TEMP TABLE copies ON COMMIT DROP AS
SELECT gen_random_uuid() AS salt FROM generate_series(1, ceil(
    ({passage_count} - (SELECT count(*) FROM engine_passages WHERE workspace_id = '{target}'))
    / (SELECT count(*)::float FROM engine_passages WHERE workspace_id = '{source}')
)::integer);

CREATE TEMP TABLE dropped_indexes ON COMMIT DROP AS
SELECT indexdef FROM pg_indexes
WHERE indexname IN ('engine_passages_terms', 'engine_passage_vectors_hnsw');
DROP INDEX engine_passages_terms, engine_passage_vectors_hnsw;

INSERT INTO workspaces_files
(id, workspace_id, name, media_type, size, blob, text, characters, preview, version, created_at, updated_at)
SELECT md5(salt::text || id)::uuid, '{target}', name, media_type, size, blob, '', 0, '', version, now(), now()
FROM copies, workspaces_files WHERE workspace_id = '{source}';

INSERT INTO engine_passages
(id, workspace_id, scope_id, source_id, document_id, position, page, source_type, weights, terms, heading, text)
SELECT md5(salt::text || id)::uuid, '{target}', '{target}', md5(salt::text || source_id)::uuid,
    md5(salt::text || source_id)::uuid, position, page, source_type, weights, terms, heading, text
FROM copies, LATERAL (SELECT * FROM engine_passages WHERE workspace_id = '{source}' AND salt = salt OFFSET 0) _;

-- A sixteenth of each sketch's bits is flipped, or HNSW would merge the copies.
CREATE TEMP TABLE masks ON COMMIT DROP AS
SELECT mask_index, string_agg((random() < 0.0625)::integer::text, '')::bit(1024) AS mask
FROM generate_series(0, 1023) AS mask_index, generate_series(1, 1024) GROUP BY 1;

INSERT INTO engine_passage_vectors (passage_id, source_id, workspace_id, scope_id, embedded_by, sketch, embedding)
SELECT md5(salt::text || passage_id)::uuid, md5(salt::text || source_id)::uuid, '{target}', '{target}',
    embedded_by, sketch # mask, embedding
FROM copies, engine_passage_vectors, masks
WHERE workspace_id = '{source}' AND mask_index = hashtext(salt::text || passage_id) & 1023;

INSERT INTO engine_passage_terms AS stored (workspace_id, term, scope_id, passage_count)
SELECT '{target}', term, '{target}', passage_count * (SELECT count(*) FROM copies)
FROM engine_passage_terms WHERE workspace_id = '{source}'
ON CONFLICT (workspace_id, term, scope_id)
DO UPDATE SET passage_count = stored.passage_count + excluded.passage_count;

DO $$ DECLARE definition text; BEGIN
    FOR definition IN SELECT indexdef FROM dropped_indexes LOOP EXECUTE definition; END LOOP;
END $$;
COMMIT;
