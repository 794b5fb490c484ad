"""The stage `replicate`: measure how often each analysis's findings recur in other mice."""
