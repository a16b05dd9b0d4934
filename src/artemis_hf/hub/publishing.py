"""Write a repository's folder, and upload it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id
from tqdm.auto import tqdm

from artemis_hf.cache import cache_dir
from artemis_hf.errors import InputError, one_line
from artemis_hf.hub.contents import Contents, contents_of
from artemis_hf.storage import atomic_folder, scratch_folder


def export(source: str | Path, out: str | Path, *, repo_id: str | None = None, dataset_id: str | None = None) -> Path:
    """Write to a folder exactly what `push` would upload.

    Args:
        source: The folder of a model, a dataset or an index, the name of a metric, or `"space"` for the demo.
        out: The folder to write, which must be new or empty.
        repo_id: The `OWNER/NAME` that the card should use for the repository.
        dataset_id: The `OWNER/NAME` of a model's dataset on the Hub, for the model's card to link to.

    Returns:
        The folder that was written.
    """
    out = Path(out).expanduser()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists. Choose another --out, or delete it.")
    contents = contents_of(source, repo_id and _checked(repo_id), dataset_id and _checked(dataset_id))
    with atomic_folder(out, ()) as draft:
        _write(contents, draft)
    return out


def push(
    source: str | Path,
    repo_id: str,
    *,
    public: bool = False,
    may_share_data: bool = False,
    hardware: str | None = None,
    dataset_id: str | None = None,
) -> str:
    """Upload what `export` writes to the Hugging Face Hub. Log in first with `hf auth login`.

    Args:
        source: The folder of a model, a dataset or an index, the name of a metric, or `"space"` for the demo.
        repo_id: The repository's `OWNER/NAME`. It is made if it does not exist.
        public: Let anyone see a new repository. An existing one keeps its visibility.
        may_share_data: State that you may publish the real images or annotations that `source` holds or has learnt
            from. A public upload of those needs it.
        hardware: What a new Space runs on, by the Hub's name for it, such as `zero-a10g` for ZeroGPU.
        dataset_id: The `OWNER/NAME` of a model's dataset on the Hub, for the model's card to link to.

    Returns:
        The repository's address.

    Raises:
        InputError: The upload fails, or the repository is public and `public` is not set. It is also raised, after the
            upload, if `public` is set and the repository was private before.
    """
    contents, api = contents_of(source, _checked(repo_id), dataset_id and _checked(dataset_id)), HfApi()
    if public and contents.restricted and not may_share_data:
        raise InputError(
            f"{source} holds or has learnt from real images or annotations, and ArtEmis may not be passed on. "
            "Leave --public out, or if you have the right to share them, add --may-share-data."
        )
    if hardware is not None and contents.sdk != "gradio":
        raise InputError(f"--hardware is for `space`, and {source} does not run anywhere. Leave it out.")
    if hardware is not None and hardware not in (known := [each.value for each in SpaceHardware]):
        raise InputError(f"The Hub has no hardware {hardware!r}. Choose from: {', '.join(known)}.")
    with _hub_errors(repo_id, contents):  # before the shards are written, which can take long
        address = api.create_repo(
            repo_id,
            private=not public,
            exist_ok=True,
            repo_type=contents.repo_type,
            space_sdk=contents.sdk,
            space_hardware=SpaceHardware(hardware) if hardware else None,
        )
        # An existing repository keeps its visibility, whatever `create_repo` is told.
        private = api.repo_info(repo_id, repo_type=contents.repo_type).private
    if not private and not public:
        raise InputError(f"{repo_id} is already public. Choose another name, or add --public.")
    with scratch_folder(cache_dir("uploads")) as folder:  # the system's temporary folder is often small
        _write(contents, folder, link=True)
        with _hub_errors(repo_id, contents):
            api.upload_folder(
                repo_id=repo_id,
                repo_type=contents.repo_type,
                folder_path=folder,
                delete_patterns=contents.replaces or None,
                commit_message="Upload with artemis-hf",
            )
    if private and public:  # its history may hold what was never meant to be seen
        raise InputError(f"{address} is uploaded, but it was private before and stays so. Open it in its settings.")
    return str(address)


@contextmanager
def _hub_errors(repo_id: str, contents: Contents) -> Iterator[None]:
    try:
        yield
    except HfHubHTTPError as error:
        said = one_line(Exception(error.server_message) if error.server_message else error)
        raise InputError(f"Cannot upload to {repo_id}: {said} {_cure(error.response.status_code, contents)}") from error
    except Exception as error:  # of the HTTP client, the offline mode, or the native uploader
        raise InputError(f"Cannot upload to {repo_id}: {one_line(error)} Go online, and repeat.") from error


def _cure(status: int, contents: Contents) -> str:
    if status == HTTPStatus.PAYMENT_REQUIRED and contents.sdk == "gradio":
        return (
            "The Hub runs a Gradio Space only for a paid plan (PRO, Team or Enterprise), or on hardware that you pay "
            "for. Subscribe, choose such --hardware, or serve it yourself with `artemis-hf demo`."
        )
    if status == HTTPStatus.PAYMENT_REQUIRED:
        return "The owner's plan does not cover this. Free some storage, or see the billing settings on the Hub."
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return "Log in with `hf auth login`, with a token that may write to this owner, and repeat."
    return "Repeat it: what has arrived is not sent again."


def _checked(repo_id: str) -> str:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise InputError(f"{repo_id!r} is not a Hub id: {one_line(error)}") from error
    if "/" not in repo_id:
        raise InputError(f"{repo_id!r} has no owner. Write it as OWNER/{repo_id}.")
    return repo_id


def _write(contents: Contents, folder: Path, link: bool = False) -> None:
    for name, content in tqdm(contents.files.items(), desc="Writing", unit=" files", leave=False, disable=None):
        (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            target.write_text(content, encoding="utf-8", newline="\n")
        elif callable(content):
            content(target)
        elif not content.is_file():
            raise InputError(f"{content} is missing. Restore it, or make its folder again.")
        elif link and os.name == "posix":  # weights need no second copy
            target.symlink_to(content.resolve())
        else:
            shutil.copyfile(content, target)
