import subprocess
import sys

# In a process of its own, since only one with no other thread forks its workers.
PROGRAM = """
import hashlib, random
from stook_archive.formats.base import Source
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.workers import Workers

def digests(state, chunks):
    return [hashlib.sha1(chunk.read()).digest() for chunk in chunks]

chance = random.Random(1)
sizes = [[chance.choice([0, 1, 5000, 2**20]) for _ in range(3)] for _ in range(60)]
sizes[7] = [2**22, 2**22, 2**23, 9]  # more than a slot holds
tasks = [[Chunk(Source("s"), chance.randbytes(size)) for size in task] for task in sizes]
with Workers(None, 2) as workers:
    shared = (
        [workers.share(one, number, sum(c.size for c in task[:n])) for n, one in enumerate(task)]
        for number, task in enumerate(tasks)
    )
    assert list(workers.map(digests, shared)) == [digests(None, task) for task in tasks]
    assert not isinstance(workers.share(tasks[7][0], 0, 0).data, bytes)
"""


def test_shared_memory_gives_each_worker_its_own_tasks_bytes():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
