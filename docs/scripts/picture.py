"""Draw the manual's window plot from a simulated release: `python -m docs.scripts.picture`."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import kompute_dask as kd

PICTURE = Path(__file__).parents[1] / "window-plot.png"

if __name__ == "__main__":
    observations, _ = kd.simulate(n_centres=1, n_genes=60, n_controls=1500, n_parameters=6, effect_size=1.5)
    with TemporaryDirectory() as out:
        results = kd.analyse(observations, out=out)
        calls = results.query("significant and method == 'mixed_model' and call_sex == 'both'")
        narrowest = calls.sort_values(["window_l", "p_value"]).iloc[0]
        drawn = Image.open(BytesIO(kd.open_run(out).plot_window(narrowest).encode("png")))
    # A palette takes a fraction of the bytes of full colour.
    drawn.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)
