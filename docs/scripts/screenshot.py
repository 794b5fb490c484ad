"""Photograph a gene's page in the report of a simulated release: `python -m docs.scripts.screenshot`.

It needs Playwright, and `chromium` on PATH.
"""

import shutil
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

import kompute_dask as kd

PICTURE = Path(__file__).parents[1] / "report.png"

if __name__ == "__main__":
    with TemporaryDirectory() as out, sync_playwright() as playwright:
        mice, _ = kd.simulate(out=f"{out}/release", n_centres=2, n_genes=60, n_controls=600, n_parameters=6)
        results = kd.run(mice, knowledge=f"{out}/release/knowledge", out=f"{out}/run", repeats=1).results
        lines = results.drop_duplicates(["colony_id", "zygosity"])["gene_symbol"].value_counts()
        calls = results.query("significant and procedure_name == 'Assay 1'")["gene_symbol"].value_counts()
        gene = calls[lines[calls.index] == 2].index[0]
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1240, "height": 1040})
        page.goto(f"{Path(out, 'run/report.html').as_uri()}#gene?name={gene}")
        page.locator("#profile-table").wait_for()
        drawn = Image.open(BytesIO(page.screenshot()))
    drawn.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)
