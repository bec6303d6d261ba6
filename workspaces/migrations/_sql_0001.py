"""Frozen SQL of `0001_initial`: full-text search.

Row-level security keeps a query from using a GIN index, since `@@` is not leakproof. So a narrow
function does the matching, checks membership itself, and returns only ids.
"""

from functools import reduce

from django.db.migrations import RunSQL

from workspaces.migrations._operations import (
    MEMBER_WORKSPACE_IDS,
    create_definer_function,
    grant_definer_access,
)

_FOLDED = """lower(
    CASE WHEN octet_length(written) = length(written) THEN written
    ELSE public.unaccent('public.unaccent'::regdictionary, written) END
)"""
# Without these marks, an address or a path is found by any of its parts. translate() is far slower.
_PLAIN = reduce(lambda text, mark: f"replace({text}, '{mark}', ' ')", "./@-<&~", _FOLDED)

TEXT_FUNCTIONS = RunSQL(
    [
        "CREATE EXTENSION IF NOT EXISTS unaccent SCHEMA public",
        f"""
        CREATE FUNCTION onnie.plain(written text) RETURNS text
        LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN {_PLAIN}
        """,
        """
        CREATE FUNCTION onnie.words(written text) RETURNS tsvector
        LANGUAGE plpgsql IMMUTABLE AS $$
        DECLARE plain text := onnie.plain(written);
        BEGIN
            RETURN strip(to_tsvector('simple', plain)) || strip(to_tsvector('english', plain));
        EXCEPTION WHEN program_limit_exceeded THEN
            RETURN onnie.words(left(written, length(written) / 2));
        END $$
        """,
        # Records come by the hundred thousand, so they go without stems.
        """
        CREATE FUNCTION onnie.cell_words(cells jsonb) RETURNS tsvector
        LANGUAGE plpgsql IMMUTABLE COST 10000 AS $$
        DECLARE texts text := jsonb_path_query_array(cells, '$.* ? (@.type() == "string")');
        BEGIN
            IF strpos(texts, chr(92)) > 0 THEN  -- JSON's escapes would join words.
                texts := (SELECT string_agg(t, ' ') FROM jsonb_array_elements_text(texts::jsonb) t);
            END IF;
            RETURN to_tsvector('simple', onnie.plain(left(texts, 50000)));
        END $$
        """,
        # Every word must be there: as the beginning of a word, or by its stem.
        """
        CREATE FUNCTION onnie.wanted(written text, stem_as text DEFAULT '') RETURNS tsquery
        LANGUAGE sql IMMUTABLE RETURN (
            SELECT string_agg(
                '(' || quote_literal(word) || CASE WHEN length(word) > 1 THEN ':*' ELSE '' END
                || coalesce(' | ' || quote_literal((ts_lexize('english_stem', word))[1])
                    || CASE WHEN length(word) > 1 THEN stem_as ELSE '' END, '')
                || ')', ' & '
            )::tsquery
            FROM unnest(tsvector_to_array(to_tsvector('simple', onnie.plain(written)))) AS word
        )
        """,
    ]
)


def words_column(table: str, column: str, text: str) -> RunSQL:
    """Django does not know of it, so no query loads it by the way."""
    return RunSQL(f"""
        ALTER TABLE {table} ADD {column} tsvector GENERATED ALWAYS AS (onnie.words({text})) STORED
    """)


# Each table with its name and its text.
SEARCHED = [
    ("workspaces_projects", "name", "onnie_md"),
    ("workspaces_pages", "title", "body"),
    ("workspaces_tables", "name", "jsonb_path_query_array(layout, '$[*].name')::text"),
    ("workspaces_tasks", "title", "description"),
    ("workspaces_comments", "''", "body"),
    ("workspaces_files", "name", "left(text, 1000000)"),
]
_LIVE_TASK = "AND task_id IN (SELECT id FROM workspaces_tasks WHERE trashed_at IS NULL)"
_MATCHES = "".join(
    f"""
    RETURN QUERY SELECT {kind}, id, name_words @@ wanted FROM {table}
    WHERE workspace_id = workspace AND trashed_at IS NULL AND words @@ wanted
    {_LIVE_TASK if table == "workspaces_comments" else ""}
    ORDER BY 3 DESC, updated_at DESC LIMIT most;
    """
    for kind, (table, _, _) in enumerate(SEARCHED)
)
_COLUMNS = "id, workspace_id, trashed_at, updated_at"

SEARCH = [
    TEXT_FUNCTIONS,
    *(
        operation
        for table, name, text in SEARCHED
        for operation in (
            words_column(table, "name_words", name),
            words_column(table, "words", f"{name} || ' ' || {text}"),
            RunSQL(f"CREATE INDEX ON {table} USING gin (words)"),
            grant_definer_access(table, f"SELECT ({_COLUMNS}, name_words, words)"),
        )
    ),
    RunSQL("GRANT SELECT (task_id) ON workspaces_comments TO onnie_functions"),
    RunSQL("CREATE INDEX ON workspaces_records USING gin (onnie.cell_words(cells))"),
    grant_definer_access("workspaces_records", f"SELECT ({_COLUMNS}, table_id, cells)"),
    create_definer_function(
        "search(workspace uuid, written text, most integer)",
        "TABLE (kind integer, hit uuid, by_name boolean)",
        f"""
        IF NOT workspace = {MEMBER_WORKSPACE_IDS} THEN RETURN; END IF;
        DECLARE
            wanted tsquery := onnie.wanted(written);
            loosely tsquery := onnie.wanted(written, ':*');
        BEGIN
            {_MATCHES}
            RETURN QUERY WITH matching AS MATERIALIZED (
                SELECT id, table_id, trashed_at FROM workspaces_records
                WHERE onnie.cell_words(cells) @@ loosely
            ) SELECT {len(SEARCHED)}, id, false FROM matching
            WHERE trashed_at IS NULL AND table_id = ANY (ARRAY(
                SELECT id FROM workspaces_tables
                WHERE workspace_id = workspace AND trashed_at IS NULL
            )) LIMIT most;
        END
        """,
    ),
    # A plan made without the words could read every row's.
    RunSQL("ALTER FUNCTION onnie.search SET plan_cache_mode = force_custom_plan"),
    # So would a scan, for a word that most rows have.
    RunSQL("ALTER FUNCTION onnie.search SET enable_seqscan = off"),
]
