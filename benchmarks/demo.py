"""How long a visitor of the warm demo waits, upload included, and whether 20 at once each get their own answer.

python benchmarks/demo.py runs/sat --index index --images FOLDER_OF_PICTURES_THAT_ARE_NOT_INDEXED
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gradio_client import Client, handle_file

from artemis_hf.app import serve_demo
from artemis_hf.data import find_images

CLIENTS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--index", required=True)
    parser.add_argument("--images", required=True)
    options = parser.parse_args()
    files = find_images([options.images])[:CLIENTS]
    pages = serve_demo([options.model], index=options.index, block=False)
    client = Client(pages.local_url, verbose=False)
    for endpoint, choice in (("/caption", "all"), ("/opposite", "automatic")):
        client.predict(handle_file(files[0]), choice, api_name=endpoint)
        alone, seconds = [], []
        for file in files:
            started = time.perf_counter()
            alone.append(client.predict(handle_file(file), choice, api_name=endpoint))
            seconds.append(time.perf_counter() - started)

        def visit(file: Path, endpoint: str = endpoint, choice: str = choice) -> Any:
            return Client(pages.local_url, verbose=False).predict(handle_file(file), choice, api_name=endpoint)

        with ThreadPoolExecutor(CLIENTS) as pool:
            same = sum(first == second for first, second in zip(alone, pool.map(visit, files), strict=True))
        print(
            f"{endpoint}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s; "
            f"{same} of {len(files)} concurrent clients got the answer that they got alone"
        )
    pages.close(verbose=False)


if __name__ == "__main__":
    main()
