"""`stook fans`."""

import click

from stook.cli import LazyGroup

COMMANDS = {
    "posts": ("fans_posts", "Choose a range of the account's posts, with their articles."),
    "score": ("fans_score", "Score the people who reposted them."),
    "pool": ("fans_pool", "Write the matrix of superfans and features."),
    "recommend": ("fans_recommend", "List the fans of a section, topic, hashtag or story."),
    "follow": ("fans_follow", "Keep the pool up to date as reposts happen."),
    "segments": ("fans_segments", "Cluster the superfans, and find people like them."),
    "evaluate": ("fans_evaluate", "Test each ranking on later posts."),
}


@click.group(cls=LazyGroup, table=COMMANDS)
def command() -> None:
    """Find an account's superfans, and what each of them cares about.

    \b
    Example:
      echo 'account: owls.bsky.social' > fans.yml
      stook fans posts --top 20 > posts.csv
      stook fans score > scores.csv
      stook fans recommend --topic Birds
    """
