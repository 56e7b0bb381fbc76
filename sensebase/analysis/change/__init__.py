"""How far the use of a word differs between periods, genres or corpora."""
