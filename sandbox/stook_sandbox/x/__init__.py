"""A simulated X: API v2 and v1.1, REST and streams."""

from stook_sandbox.x.platform import X

__all__ = ["X"]
