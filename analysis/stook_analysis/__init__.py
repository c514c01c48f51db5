"""Threads, enrichments, cases and exports."""
