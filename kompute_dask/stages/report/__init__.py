"""The stage `report`: an HTML page about whichever stages a run holds."""
