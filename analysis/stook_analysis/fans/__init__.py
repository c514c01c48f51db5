"""Superfans: who reposts an account, how far they reach, and what they care about."""
