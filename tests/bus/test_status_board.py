import json
import os

from stook_harvesters.status import bare_status
from stook_services.status_board import StatusBoard


def test_only_harvests_that_ended_long_ago_leave_the_board(settings):
    board, folder = StatusBoard(settings), settings.home / "status"
    for name, state in [("ended", "completed success"), ("paused", "paused")]:
        board.record(bare_status(name, state))
        path = folder / f"{name}.json"
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"updated": "2020-01-01T00:00:00Z"})
        )
    os.utime(folder / ".pruned", (0, 0))
    board.record(bare_status("recent", "completed failure"))
    assert [entry.status.id for entry in board.entries()] == ["paused", "recent"]
