"""How long a visitor of the warm demo waits, and whether 20 at once each get their own answer.

The whole view of a painting is timed in Chromium, from the click until all its answers are in the page. No painting
is opened twice. The endpoints are timed with new pictures, upload included.

python benchmarks/demo.py runs/sat --dataset artemis_v2 --index index
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gradio_client import Client, handle_file
from PIL import Image
from playwright.sync_api import sync_playwright
from tables import print_table

from artemis_hf.app import serve_demo

CLIENTS = PAINTINGS = 20
OPEN_NEXT = """() => new Promise((resolve) => {
  const view = document.getElementById("view"), started = performance.now();
  const whole = () => view.dataset.state === "whole" && resolve((performance.now() - started) / 1000);
  document.getElementById("next").click();
  new MutationObserver(whole).observe(view, {attributes: true});
})"""


def waits(seconds: list[float]) -> list[str]:
    return [f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s"]


def new_pictures(folder: Path, seed: int) -> list[Path]:
    """Blotches of a photograph's size. The server remembers a picture's features, so each endpoint needs its own."""
    rng, files = random.Random(seed), [folder / f"{seed}-{number}.jpg" for number in range(CLIENTS + 1)]
    for file in files:
        Image.frombytes("RGB", (40, 30), rng.randbytes(3600)).resize((1200, 900)).save(file)
    return files


def time_views(address: str) -> list[str]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        page.wait_for_selector("#view[data-state=whole]", timeout=0)
        page.evaluate(OPEN_NEXT)
        seconds = []
        for _ in range(PAINTINGS):
            seconds.append(page.evaluate(OPEN_NEXT))
            if page.locator(".problem").count():
                raise SystemExit(page.locator(".problem").first.inner_text())
    return ["A gallery painting's whole view", *waits(seconds), ""]


def time_endpoint(address: str, endpoint: str, choice: str, files: list[Path]) -> list[str]:
    def visit(file: Path, client: Client | None = None) -> Any:
        return (client or Client(address, verbose=False)).predict(handle_file(file), choice, api_name=endpoint)

    client, alone, seconds = Client(address, verbose=False), [], []
    warming, *files = files
    visit(warming, client)
    for file in files:
        started = time.perf_counter()
        alone.append(visit(file, client))
        seconds.append(time.perf_counter() - started)
    with ThreadPoolExecutor(CLIENTS) as pool:
        same = sum(first == second for first, second in zip(alone, pool.map(visit, files), strict=True))
    return [f"`{endpoint}`", *waits(seconds), f"{same} of {len(files)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--dataset")
    parser.add_argument("--index", required=True)
    options = parser.parse_args()
    pages = serve_demo([options.model], dataset=options.dataset, index=options.index, block=False)
    address = str(pages.local_url)
    rows = [time_views(address)]
    with tempfile.TemporaryDirectory() as folder:
        for seed, (endpoint, choice) in enumerate({"/caption": "all", "/opposite": "automatic"}.items()):
            rows.append(time_endpoint(address, endpoint, choice, new_pictures(Path(folder), seed)))
    print_table("demo", ["Request", "Median", "Slowest", "Same answer in a crowd"], rows)
    pages.close(verbose=False)


if __name__ == "__main__":
    main()
