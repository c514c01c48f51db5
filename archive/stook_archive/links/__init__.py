"""Links to stories: their spellings, their pages, and what WARCs say of them."""
