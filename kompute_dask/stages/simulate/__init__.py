"""The stage `simulate`, which writes a synthetic release and the effects planted in it."""
