"""Simulated Mastodon servers that federate with each other."""

from stook_sandbox.mastodon.instance import Instance
from stook_sandbox.mastodon.network import Fediverse

__all__ = ["Fediverse", "Instance"]
