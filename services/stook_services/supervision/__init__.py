"""Harvests that run as programs of supervisord: streams, and with no broker every harvest.

The roster says which should run. Each keeper claims some and has its supervisord run them.
"""
