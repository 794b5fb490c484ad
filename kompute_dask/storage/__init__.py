"""A run on disk or in an object store: its files, lock, ledger and schemas, and the one reader of it."""
