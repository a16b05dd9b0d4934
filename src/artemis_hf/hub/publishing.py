"""Write a repository's folder, and upload it."""

import os
import shutil
import tempfile
from pathlib import Path

from huggingface_hub import HfApi
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from artemis_hf.errors import InputError, one_line
from artemis_hf.hub.contents import Contents, contents_of
from artemis_hf.storage import atomic_folder


def export(source: str | Path, out: str | Path, *, repo_id: str | None = None) -> Path:
    """Write to a new folder exactly what `push` would upload as `repo_id`.

    `source` is the folder of a model, a dataset or an index, a metric's name, or "space".
    """
    out = Path(out).expanduser()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists. Choose another --out, or delete it.")
    contents = contents_of(source, repo_id and _checked(repo_id))
    with atomic_folder(out, ()) as draft:
        _write(contents, draft)
    return out


def push(source: str | Path, repo_id: str, *, public: bool = False, may_share_data: bool = False) -> str:
    """Upload what `export` writes, to a private repository unless `public` is set, and return its address.

    A public one that holds or has learnt from real images or annotations also needs `may_share_data`.
    """
    contents, api = contents_of(source, _checked(repo_id)), HfApi()
    if public and contents.restricted and not may_share_data:
        raise InputError(
            f"{source} holds or has learnt from real images or annotations, and ArtEmis may not be passed on. "
            "Leave --public out, or if you have the right to share them, add --may-share-data."
        )
    with tempfile.TemporaryDirectory() as folder:
        _write(contents, Path(folder), link=True)
        try:
            address = api.create_repo(
                repo_id, private=not public, exist_ok=True, space_sdk=contents.sdk, repo_type=contents.repo_type
            )
            # An existing repository keeps its visibility, whatever `create_repo` is told.
            private = api.repo_info(repo_id, repo_type=contents.repo_type).private
            if not private and not public:
                raise InputError(f"{repo_id} is already public. Choose another name, or add --public.")
            api.upload_folder(
                repo_id=repo_id,
                repo_type=contents.repo_type,
                folder_path=folder,
                delete_patterns=contents.replaces or None,
                commit_message="Upload with artemis-hf",
            )
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Cannot upload to {repo_id}: {one_line(error)} Go online, log in with `hf auth login`, and repeat."
            ) from error
    if private and public:  # its history may hold what was never meant to be seen
        raise InputError(f"{address} is uploaded, but it was private before and stays so. Open it in its settings.")
    return str(address)


def _checked(repo_id: str) -> str:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise InputError(f"{repo_id!r} is not a Hub id: {one_line(error)}") from error
    if "/" not in repo_id:
        raise InputError(f"{repo_id!r} has no owner. Write it as OWNER/{repo_id}.")
    return repo_id


def _write(contents: Contents, folder: Path, link: bool = False) -> None:
    for name, content in contents.files.items():
        (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            target.write_text(content, encoding="utf-8")
        elif not content.is_file():
            raise InputError(f"{content} is missing. Restore it, or make its folder again.")
        elif link and os.name == "posix":  # a dataset's gigabytes need not fit the temporary folder
            target.symlink_to(content.resolve())
        else:
            shutil.copyfile(content, target)
