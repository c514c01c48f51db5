"""Baseline: conversations from v1.1 JSON Lines, as a skilled user would build them in DuckDB.

It reads one format and handles no damaged lines or cycles. Time it; do not treat it as an oracle.
"""

import argparse
import tempfile

import duckdb

LOAD = """
CREATE TABLE raw AS
SELECT f[1]::BIGINT id, f[2]::BIGINT parent, lower(f[3]) pname, f[4] puid,
       f[5] uid, lower(f[6]) AS name, f[7] mentions, line
FROM (SELECT json::VARCHAR line, json_extract_string(json, [{paths}]) f
      FROM read_ndjson_objects(getvariable('source')));
CREATE TABLE post AS
SELECT id, any_value(parent) parent, any_value(pname) pname, any_value(puid) puid,
       any_value(uid) uid, any_value(name) AS name, any_value(mentions) mentions, min(rowid) r
FROM raw GROUP BY id;
INSERT INTO post
SELECT parent, NULL, NULL, NULL, any_value(puid), any_value(pname), NULL, NULL FROM post
WHERE parent IS NOT NULL AND parent NOT IN (SELECT id FROM post) GROUP BY parent;
CREATE TABLE n AS
WITH RECURSIVE walk(id, root, depth) AS (
  SELECT id, id, 0 FROM post WHERE parent IS NULL
  UNION ALL SELECT post.id, root, depth + 1 FROM post JOIN walk ON post.parent = walk.id)
SELECT post.*, root, depth, ((post.id >> 22) + 1288834974657) // 1000 sec
FROM walk JOIN post USING (id);
"""
ENRICH = """
CREATE TABLE b AS SELECT lower(column0) AS name, column1 uid
FROM read_csv(getvariable('brands'), header=false, all_varchar=true);
CREATE MACRO hms(s) AS printf('%02d:%02d:%02d', s // 3600, s // 60 % 60, s % 60);
CREATE MACRO is_brand(n, i) AS n IN (SELECT name FROM b) OR i IN (SELECT uid FROM b);
CREATE TABLE e AS WITH
x AS (SELECT n.*, is_brand(n.name, n.uid) brand, is_brand(r.name, r.uid) rbrand,
             r.name rname, r.uid ruid, r.sec rsec, r.r IS NULL gone
      FROM n JOIN n r ON r.id = n.root),
named AS (SELECT DISTINCT root, {'screen_name': lower(m.screen_name), 'user_id': m.id_str} u
          FROM (SELECT root, unnest(from_json(mentions,
                '[{"screen_name":"VARCHAR","id_str":"VARCHAR"}]')) m FROM n)),
m AS (SELECT root, list(u) FILTER (brand) bm, list(u) FILTER (NOT brand) nm
      FROM (SELECT root, u, is_brand(u.screen_name, u.user_id) brand FROM named) GROUP BY root),
g AS (SELECT root, count(*) size, max(depth) deep, any_value(rname) rname, any_value(ruid) ruid,
             any_value(rbrand) rbrand, any_value(gone) gone, max(sec - rsec) dur,
             min(sec - rsec) FILTER (uid <> ruid) resp, min(sec - rsec) FILTER (brand) bsec,
             min(id) FILTER (brand) bid,
             list_distinct(list({'screen_name': name, 'user_id': uid}) FILTER (brand)) bt,
             list_distinct(list({'screen_name': name, 'user_id': uid}) FILTER (NOT brand)) nt
      FROM x GROUP BY root)
SELECT root, rbrand, bid, json_object(
  'size_of_conversation', size, 'approx_depth', deep,
  'root_user', {'screen_name': rname, 'user_id': ruid},
  'time_to_first_response', coalesce(hms(resp), 'NO_RESPONSE'),
  'duration_of_conversation', if(size > 1, hms(dur), 'NO_RESPONSE'),
  'ids_of_missing_tweets', if(gone, [root::VARCHAR], []),
  'time_to_first_brand_response', if(rbrand, 'UNDEFINED', coalesce(hms(bsec), 'NO_RESPONSE')),
  'brands_tweeting', coalesce(bt, []), 'nonbrands_tweeting', coalesce(nt, []),
  'brands_mentioned', coalesce(bm, []), 'nonbrands_mentioned', coalesce(nm, []))::VARCHAR j
FROM g LEFT JOIN m USING (root);
"""
THREADS = """
SELECT root, list_sort(list({'id': n.id, 'd': depth, 'j': coalesce(line, json_object(
  'missing_tweet_id', n.id::VARCHAR, 'screen_name', n.name, 'user_id', n.uid)::VARCHAR)})) l
FROM raw RIGHT JOIN n ON raw.rowid = n.r GROUP BY root
"""
HEAD = """'{"depths":[', array_to_string([x.d FOR x IN l], ','),
'],"tweets":[', list_aggr([x.j FOR x IN l], 'string_agg', ','), ']'"""
BRAND_TAIL = """',"first_brand_response":',
CASE WHEN rbrand THEN '"UNDEFINED"' WHEN bid IS NULL THEN '"NO_RESPONSE"'
     ELSE [x.j FOR x IN l IF x.id = bid][1] END, ',', e.j[2:]"""
LINKS = [
    "id_str",
    "in_reply_to_status_id_str",
    "in_reply_to_screen_name",
    "in_reply_to_user_id_str",
]
PEOPLE = ["user.id_str", "user.screen_name", "entities.user_mentions"]


def build(source: str, target: str, brands: str | None, scratch: str) -> None:
    db = duckdb.connect(config={"preserve_insertion_order": False, "temp_directory": scratch})
    db.execute("SET VARIABLE source = ?", [source])
    fields = LINKS + PEOPLE if brands else LINKS
    db.execute(LOAD.format(paths=", ".join(f"'$.{field}'" for field in fields)))
    query = f"SELECT concat({HEAD}, '}}') FROM ({THREADS})"
    if brands:
        db.execute("SET VARIABLE brands = ?", [brands])
        db.execute(ENRICH)
        query = f"SELECT concat({HEAD}, {BRAND_TAIL}) FROM ({THREADS}) JOIN e USING (root)"
    lines = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER E'\\x01'"
    db.execute(f"COPY ({query}) TO ? ({lines})", [target])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--brands", help="handle,id CSV; adds the enrichments")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build(args.source, args.target, args.brands, scratch)
