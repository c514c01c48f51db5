import pytest

from stook_archive.tables import read_rows
from stook_messages.errors import StookError


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("below", ["b,2\nc,3", 'b,2\n"c",3\nd,4\n', "b,2\n" * 50_000], ids=len)
def test_a_stray_quote_is_named_and_swallows_no_rows(below, newline):
    text = f'name,id\na,"1\n{below}'.replace("\n", newline)
    with pytest.raises(StookError, match="brands, line 2: a quotation mark is not closed"):
        list(read_rows(text, "brands"))


def test_ordinary_quotes_are_read():
    text = 'é🙂,5" disk\n"a","two\n""lines"""\n"Yes" he said,3'
    rows = [cells for _, cells in read_rows(text, "table")]
    assert rows == [["é🙂", '5" disk'], ["a", 'two\n"lines"'], ["Yes he said", "3"]]


@pytest.mark.parametrize("mark", ",;|\t")
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_spaces_may_follow_the_quotes_of_a_row_of_several_lines(mark, end):
    text = f'"a" {mark}"two\nlines"  {mark}"b" {end}'
    assert [cells for _, cells in read_rows(text, "table")] == [["a", "two\nlines", "b"]]
