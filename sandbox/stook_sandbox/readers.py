"""Who reposts the fictional newspaper, for the demo."""

from datetime import timedelta

from stook_sandbox.sandbox import Sandbox

ACCOUNT = "dailysheaf"
QUERY = f"from:{ACCOUNT} OR @{ACCOUNT}"
_POSTS = (
    "After forty years, the #owls are back at the old mill.",
    "Four chicks have hatched. #owls #wildlife",
    "Voles have doubled in the restored meadows. #wildlife",
    "The footbridge opens again on Friday. #walking",
    "The parish budget passed without a debate. #council",
)
# name: (followers, the posts that they reposted)
_READERS = {
    "demo_birder": (5200, (0, 1, 2)),
    "demo_rambler": (1800, (0, 2, 3)),
    "demo_teacher": (1400, (0, 1)),
    "demo_clerk": (2600, (3, 4)),
    "demo_miller": (90, (0, 1, 2, 3, 4)),  # loyal, but below the bar
}


def populate(sandbox: Sandbox) -> None:
    x = sandbox.x
    times = [x.now - timedelta(days=len(_POSTS) - number) for number in range(len(_POSTS))]
    ids = [x.post("DailySheaf", text, at=at) for text, at in zip(_POSTS, times, strict=True)]
    for name, (followers, reposted) in _READERS.items():
        x.set_followers(name, followers)
        for number in reposted:
            x.post(name, retweet_of=ids[number], at=times[number] + timedelta(hours=1))
