"""The shape of a vector space, and of its words and senses."""
