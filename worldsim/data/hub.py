"""Datasets that are named by their id on the Hugging Face Hub."""

import re
from pathlib import Path

_ID = re.compile(r"(hf:/*)?(?P<id>(?P<owner>\w[\w.-]*)/\w[\w.-]*)")


def fetch(path: Path) -> Path:
    """The downloaded snapshot of a path that is not on disk, if it can be an id."""
    match = _ID.fullmatch(path.as_posix())
    if not match:
        raise ValueError(f"{path} does not exist. Name a dataset's folder, file or hub id.")
    # Below a folder that is here, a slip of the hand is far likelier than an id.
    if not match[1] and Path(match["owner"]).is_dir():
        raise ValueError(
            f"{path} does not exist. Correct the path or, for the hub's dataset, write hf:{path}."
        )
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(match["id"], repo_type="dataset"))
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        raise ValueError(
            f"{path} does not exist here, and the hub did not deliver it "
            f"({type(error).__name__}). Check the name and the connection, and run "
            "`hf auth login` if the dataset is private."
        ) from error
