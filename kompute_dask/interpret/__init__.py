"""What results mean. Figures go in as Arrow columns, and enums come out; `report/` only words them."""
