"""The stage `correlate`: the correlation between phenotypes in control mice."""
