import json

import jsonschema
import pytest

from stook_messages.schemas import MESSAGES, schema_text
from stook_messages.wire import decode, encode
from tests.support import ROOT

FOLDER = ROOT / "messages"


def test_each_message_has_a_schema_and_an_example_and_nothing_else_does():
    for kind in ("schemas", "examples"):
        assert {path.stem for path in (FOLDER / kind).iterdir()} == set(MESSAGES)


@pytest.mark.parametrize("name", MESSAGES)
def test_the_schema_is_current(name):
    assert (FOLDER / "schemas" / f"{name}.json").read_text() == schema_text(name), "make schemas"


@pytest.mark.parametrize("name", MESSAGES)
def test_the_example_is_valid_and_survives_a_round_trip(name):
    body = (FOLDER / "examples" / f"{name}.json").read_bytes()
    schema = json.loads(schema_text(name))
    jsonschema.validate(json.loads(body), schema)
    message = decode(body, MESSAGES[name])
    jsonschema.validate(json.loads(encode(message)), schema)
    assert decode(encode(message), MESSAGES[name]) == message
    assert b"null" not in encode(message)
    assert json.loads(body).keys() <= set(MESSAGES[name].__struct_fields__)
