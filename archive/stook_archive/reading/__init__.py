"""The one reader: posts from any mix of formats, files and containers."""

from stook_archive.formats.base import BadRecord, Content, Source
from stook_archive.reading.containers import STDIN
from stook_archive.reading.pipeline import map_contents, read_contents, read_posts, read_warc_range
from stook_archive.reading.records import parse_content, parse_post, without_lone_surrogates
from stook_archive.reading.tally import Reject, Tally
from stook_archive.reading.workers import usable_cores

__all__ = [
    "STDIN",
    "BadRecord",
    "Content",
    "Reject",
    "Source",
    "Tally",
    "map_contents",
    "parse_content",
    "parse_post",
    "read_contents",
    "read_posts",
    "read_warc_range",
    "usable_cores",
    "without_lone_surrogates",
]
