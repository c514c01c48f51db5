"""Simulated platforms on loopback, for the demo, tests and benchmarks."""

from stook_sandbox.sandbox import Sandbox

__all__ = ["Sandbox"]
