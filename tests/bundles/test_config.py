import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stook_analysis.bundles.config import read_config, slug_of
from stook_archive.yaml_files import read_yaml
from stook_harvesters.credentials import read_bundle_credentials
from stook_messages.errors import StookError
from tests.bundles.tools import CONFIG
from tests.support import SAMPLES, needs_samples

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(29))
LONG_TEXT = f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]"


def saved(folder, text):
    (path := folder / "file.yaml").write_bytes(text.encode())
    return path


def test_values_stay_text_and_the_first_full_document_counts(tmp_path):
    lines = ["\ufeff---", "---", "base: &b {x: no, y: 010}", "z: {<<: *b, y: 2016, e: , q: ''}"]
    text = "\r\n".join([*lines, "---", "["])
    file = read_yaml(saved(tmp_path, text))
    assert file.value["z"] == {"x": "no", "y": "2016", "e": None, "q": ""}
    assert (file.value["base"]["y"], file.line("z", "y"), file.line("z", "absent")) == ("010", 4, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "line 1: too large"),
        (LONG_TEXT, "line 2: too large"),
        ("[" * 100_000, "line 1: "),
        ("- " * 100_000, "nested more than"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nested"),
        ("a: &a [*a]", "line 1: an alias has no anchor"),
        ("a: b\nc: *hunter2", "line 2: an alias"),
        ("a: b\nc: @hunter2", "line 2: not YAML"),
        ("a: b\nc: hunter2\0", "line 2: not YAML"),
        ("hunter2: b\nhunter2: c", "line 2: repeats the key of line 1"),
        ("a: " + "x" * 2**22, "larger than 4 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused_without_being_quoted(tmp_path, text, message):
    with pytest.raises(StookError, match=message) as caught:
        read_yaml(saved(tmp_path, text))
    assert "file.yaml" in str(caught.value)
    assert "hunter2" not in str(caught.value)


trees = st.recursive(
    st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text("abno1 :#"), inner)
)


@given(trees)
def test_whatever_yaml_writes_is_read_back(tmp_path_factory, tree):
    path = saved(tmp_path_factory.getbasetemp(), yaml.safe_dump([tree, tree]))
    assert read_yaml(path).value == [tree, tree]


@given(st.text(min_size=1))
def test_a_slug_is_one_visible_folder(name):
    assert set(slug_of(name)).isdisjoint("/\0")
    assert not slug_of(name).startswith(".")


@needs_samples
def test_a_real_config():
    (race,) = read_config(SAMPLES / "configs" / "smet-2017_france.config.yaml")
    assert (race.slug, len(race.searched_terms)) == ("election-présidentielle-2017", 18)


def test_only_active_candidates_are_searched(tmp_path):
    text = CONFIG.replace("[barn]", "[no, 2016]") + "    Active: No\n"
    assert read_config(saved(tmp_path, text))[0].searched_terms == ["no", "2016"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[barn]", "#barn", "line 5: a candidate needs `search`; .* quotes"),
        ("[barn]", "\n    - a\n    - #barn", "line 7: an entry of `search`"),
        ("[barn]", "[@barn]", "line 5: not YAML; .* quote"),
        ("name: Bo", "nom: Bo", "line 6: a candidate needs `name`"),
        ("year: 2031", "platforms: [x, myspace]", "line 2: `platforms` takes"),
        ("year: 2031", "active: maybe", "line 2: `active` is Yes or No"),
        ("[tawny]", "[a]\n- {race: OWLS, candidates: []}", "line 8: an earlier race"),
        (CONFIG, "", "line 1: expected a list of races"),
    ],
)
def test_mistakes_name_their_line(tmp_path, old, new, message):
    with pytest.raises(StookError, match=message):
        read_config(saved(tmp_path, CONFIG.replace(old, new)))


def test_credentials(tmp_path):
    found = read_bundle_credentials(saved(tmp_path, "app_key: k\naccess_token: 0123%3D\n"))
    assert {name: given.bearer_token for name, given in found.items()} == {"x": "0123%3D"}
    for text in (
        "access_token: [hunter2]",
        "app_key: hunter2",
        "access_token:hunter2",
        "t: hunter2",
    ):
        with pytest.raises(StookError, match=r"line 1: (?!.*hunter2)"):
            read_bundle_credentials(saved(tmp_path, text))


def test_init_writes_a_usable_bundle_and_replaces_nothing(bundle):
    assert "already exists" in bundle("init", expect=1)
    bundle.root /= "new"
    bundle("init")
    assert (bundle.root / "credentials.yaml").stat().st_mode & 0o077 == 0
    assert read_bundle_credentials(bundle.root / "credentials.yaml") == {}
    bundle("analyze")
    (race,) = json.loads((bundle.root / "analyzed" / "analysis_config.json").read_text())
    assert race["candidates"][0] == {"name": "Barn Owl", "terms": ["barn owl", "#barnowl"]}
