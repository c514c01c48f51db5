import re
import shlex


def test_the_demo_shows_each_stage_and_its_suggestions_work(stook):
    stook("demo")
    shown = stook("demo").stdout.decode()  # it replaces the first
    assert "completed success: 29 posts" in shown
    assert "time_to_first_brand_response: 00:07:00" in shown
    assert "9 conversations (6 with a reply)" in shown
    assert re.findall(r"^(@\w+) +([\d,]+)$", shown, re.MULTILINE) == [
        ("@demo_birder", "15,600"),
        ("@demo_rambler", "5,400"),
        ("@demo_teacher", "2,800"),
    ]
    assert "root_user: @demo_cellist" in shown
    assert (stook.folder / re.search(r"\S+\.warc\.gz", shown)[0]).is_file()
    suggestions = re.findall(r"STOOK_HOME=stook-demo \S+ (.*)", shown)
    assert suggestions.pop() == "serve" and suggestions  # the console's tests run that one
    for suggestion in suggestions:
        assert "29 posts" in stook(*shlex.split(suggestion), STOOK_HOME="stook-demo").stderr


def test_the_first_help_leads_to_the_demo(stook):
    assert re.search(r"Example:\n +stook demo\n", stook("--help").stdout.decode())


def test_the_demo_leaves_other_folders_alone(stook):
    (stook.folder / "notes.txt").touch()
    assert "not a demo's" in stook("demo", "--folder", ".", expect=2).stderr
    assert (stook.folder / "notes.txt").exists()
