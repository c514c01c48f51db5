"""Typed messages and routing keys, compatible with Social Feed Manager."""
