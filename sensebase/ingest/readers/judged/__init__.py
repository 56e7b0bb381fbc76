"""The published sets in which people have judged the senses of words in context."""
