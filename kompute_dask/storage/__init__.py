"""Store a run on disk or in an object store, and read it back: files, lock, ledger and schemas."""
