"""Lets one relative link work both in the repository and on the site.

MkDocs knows only the files under docs/. This hook gives a page to the cards, and to every other file or folder of the
repository that a page links to, and points the links at those pages.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
CARDS = ROOT / "model_cards"
METRICS = ROOT / "src" / "artemis_hf" / "metrics" / "modules"
ROOT_PAGES = (ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md")

_LINK_PATH = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")
_DOWNLOADS = {".gif", ".ipynb", ".jpg", ".parquet", ".png", ".svg", ".zip"}
_UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    waiting = [DOCS / file.src_uri for file in files.documentation_pages()]
    waiting += [*CARDS.glob("*.md"), *METRICS.glob("*/README.md"), *ROOT_PAGES]
    done = set()
    while waiting:
        source = waiting.pop()
        if source in done:
            continue
        done.add(source)
        file = files.get_file_from_path(_address(source)) or _add(source, files, config)
        if file.is_documentation_page() and (source.is_dir() or source.suffix == ".md"):
            file.content_string, targets = _relink(file.content_string, source)
            waiting += targets
    return files


def _address(source: Path) -> str:
    """Where a file or folder of the repository stands on the site."""
    if source.is_relative_to(DOCS) and source.is_file() and source.suffix != ".py":
        return source.relative_to(DOCS).as_posix()
    if source.parent == CARDS:
        return f"model_cards/{source.name}"
    if source.parent.parent == METRICS and source.name == "README.md":
        return f"reference/metrics/{source.parent.name}.md"
    if source in ROOT_PAGES:
        return source.name.lower()
    # Static hosts hide names that start with a dot.
    address = "/".join(["repository", *(part.lstrip(".") for part in source.relative_to(ROOT).parts)])
    return address if source.suffix in _DOWNLOADS else f"{address}.md"


def _add(source: Path, files: Files, config: MkDocsConfig) -> File:
    address = _address(source)
    inclusion = InclusionLevel.NOT_IN_NAV if address.startswith("repository") else InclusionLevel.INCLUDED
    content = source.read_bytes() if source.suffix in _DOWNLOADS else _page(source)
    file = File.generated(config, address, content=content, inclusion=inclusion)
    files.append(file)
    return file


def _page(source: Path) -> str:
    """A Markdown file as it is, a folder as a list, and any other file as a block of code."""
    if source.suffix == ".md":
        return source.read_text(encoding="utf-8")
    heading = f"{_UNSEARCHED}# `{source.relative_to(ROOT).as_posix()}`\n\n"
    if source.is_dir():
        names = sorted(path.name for path in source.iterdir() if not path.name.startswith((".", "__pycache__")))
        return heading + "".join(f"- [`{name}`]({name})\n" for name in names)
    return f"{heading}`````{source.suffix.removeprefix('.')}\n{source.read_text(encoding='utf-8')}\n`````\n"


def _relink(markdown: str, source: Path) -> tuple[str, list[Path]]:
    """The text with its links as the site needs them, and what they lead to."""
    folder = source if source.is_dir() else source.parent
    targets = []

    def relinked(link: re.Match[str]) -> str:
        target = (folder / link[0]).resolve()
        if not (target.is_relative_to(ROOT) and target.exists()):
            return link[0]  # MkDocs reports it
        targets.append(target)
        return posixpath.relpath(f"/{_address(target)}", posixpath.dirname(f"/{_address(source)}"))

    return _LINK_PATH.sub(relinked, markdown), targets
