"""Superfan studies: their harvests, their upkeep, and the questions that they answer."""
