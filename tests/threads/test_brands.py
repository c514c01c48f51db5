import pytest

from stook_analysis.brands import Brands
from stook_messages.errors import BadMessage, StookError

EXPECTED = Brands(frozenset({"acme", "acme_help"}), frozenset({"5920532", "1294030472427835393"}))
CLEAN = "acme,5920532\nacme_help,1294030472427835393\n"


@pytest.fixture
def brands(tmp_path):
    def brands(text, encoding="utf-8"):
        (tmp_path / "brands.csv").write_bytes(text.encode(encoding))
        return Brands.from_csv(tmp_path / "brands.csv")

    return brands


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace("5", "５"),
        CLEAN.replace(",", "\t"),
        '"@Acme", "5920532"\n"@ACME_help","1294030472427835393"',
        "Our brands\n\nUser ID,Notes,Twitter handle\n"
        "5920532,main,acme\n1294030472427835393,,acme_help",
        "5920532,https://x.com/Acme\n1294030472427835393,acme_help\n",
    ],
)
def test_files_as_people_save_them(brands, text):
    assert brands(text) == EXPECTED


@pytest.mark.parametrize("handle", ["brand", "xbrand", "account", "user"])
def test_a_handle_that_looks_like_a_title_is_kept(brands, handle):
    assert brands(f"{handle},7\nacme,8\n").names == {handle, "acme"}
    assert brands(f"acme\n{handle}\nother\n").names == {"acme", handle, "other"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acme,1\nhelp,1.29403E+18\n", "line 2: a spreadsheet has rounded"),
        ("acme,1\nAcme Airlines,2\n", "line 2: 'Acme Airlines' is not a handle"),
        ("acme,help\n", "line 1: 'help' is not a user id"),
        ("\n", "lists no brands"),
    ],
)
def test_a_bad_file_names_its_line(brands, text, message):
    with pytest.raises(StookError, match=f"brands.csv.*{message}"):
        brands(text)


def test_another_encoding_is_named(brands):
    with pytest.raises(StookError, match="save the file as UTF-8"):
        brands(CLEAN, "utf-16")


def test_a_bad_brand_in_a_message_names_the_option():
    with pytest.raises(BadMessage, match=r"options\.brands"):
        Brands.from_specs(["not a handle"])
