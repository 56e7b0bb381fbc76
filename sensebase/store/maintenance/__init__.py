"""Looking after a store: describing, checking, compacting and removing."""
