"""A store of contextual word vectors with a query layer."""
