"""A simulated Bluesky: the AppView, a PDS's logins, and Jetstream v1 and v2."""

from stook_sandbox.bluesky.platform import Bluesky

__all__ = ["Bluesky"]
