"""How long a visitor of the warm demo waits, and whether 20 at once each get their own answer.

The whole view of a painting is timed in Chromium, from the click until all its answers are in the page. No painting
is opened twice. With --images, the endpoints are timed too, upload included.

python benchmarks/demo.py runs/sat --dataset artemis_v2 --index index --images FOLDER_OF_PICTURES_THAT_ARE_NOT_INDEXED
"""

import argparse
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gradio_client import Client, handle_file
from playwright.sync_api import sync_playwright

from artemis_hf.app import serve_demo
from artemis_hf.data import find_images

CLIENTS = PAINTINGS = 20
OPEN_NEXT = """() => new Promise((resolve) => {
  const view = document.getElementById("view"), started = performance.now();
  const whole = () => view.dataset.state === "whole" && resolve((performance.now() - started) / 1000);
  document.getElementById("next").click();
  new MutationObserver(whole).observe(view, {attributes: true});
})"""


def time_views(address: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        page.wait_for_selector("#view[data-state=whole]", timeout=0)
        page.evaluate(OPEN_NEXT)
        seconds, started = [], time.process_time()
        for _ in range(PAINTINGS):
            seconds.append(page.evaluate(OPEN_NEXT))
            if page.locator(".problem").count():
                raise SystemExit(page.locator(".problem").first.inner_text())
        work = (time.process_time() - started) / PAINTINGS
    print(
        f"A whole view: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s; "
        f"the server used {work:.2f} CPU seconds for each"
    )


def time_endpoints(address: str, files: list[Path]) -> None:
    client = Client(address, verbose=False)
    for endpoint, choice in (("/caption", "all"), ("/opposite", "automatic")):
        client.predict(handle_file(files[0]), choice, api_name=endpoint)
        alone, seconds = [], []
        for file in files:
            started = time.perf_counter()
            alone.append(client.predict(handle_file(file), choice, api_name=endpoint))
            seconds.append(time.perf_counter() - started)

        def visit(file: Path, endpoint: str = endpoint, choice: str = choice) -> Any:
            return Client(address, verbose=False).predict(handle_file(file), choice, api_name=endpoint)

        with ThreadPoolExecutor(CLIENTS) as pool:
            same = sum(first == second for first, second in zip(alone, pool.map(visit, files), strict=True))
        print(
            f"{endpoint}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s; "
            f"{same} of {len(files)} concurrent clients got the answer that they got alone"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--dataset")
    parser.add_argument("--index", required=True)
    parser.add_argument("--images")
    options = parser.parse_args()
    pages = serve_demo([options.model], dataset=options.dataset, index=options.index, block=False)
    time_views(str(pages.local_url))
    if options.images:
        time_endpoints(str(pages.local_url), find_images([options.images])[:CLIENTS])
    pages.close(verbose=False)


if __name__ == "__main__":
    main()
