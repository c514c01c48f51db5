"""`python -m stook_messages.schemas FOLDER` writes a JSON Schema for each message."""

import json
import sys
from pathlib import Path

import msgspec

from stook_messages import conversation, export, harvest
from stook_messages.wire import Wire

MESSAGES: dict[str, type[Wire]] = {
    "harvest.start": harvest.HarvestStart,
    "harvest.stop": harvest.HarvestStop,
    "harvest.status": harvest.HarvestStatus,
    "warc_created": harvest.WarcCreated,
    "warc_grew": harvest.WarcGrew,
    "conversation.updated": conversation.ConversationUpdated,
    "conversation.enriched": conversation.ConversationEnriched,
    "export.start": export.ExportStart,
    "export.status": export.ExportStatus,
}


def schema_text(name: str) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | msgspec.json.schema(MESSAGES[name]), indent=2) + "\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for message in MESSAGES:
        (folder / f"{message}.json").write_text(schema_text(message))
