"""From the uses of a word to its entry: what its senses are, who has which, and what is missing."""
