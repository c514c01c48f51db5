"""What the rest of Stook needs to know of a SMET bundle's folder."""

from pathlib import Path
from typing import NamedTuple

CONFIG_NAME = "config.yaml"
CREDENTIALS_NAME = "credentials.yaml"
COLLECTION_FOLDER = "collection"

_DATA = (
    "raw/*/*_run/*.json*",
    "compressed/*/*_run.tar.bz2",
    "pruned/*/*_run.json",
    "analyzed/*/*/*_run.json",
    "analyzed/analysis_config.json",
)


class BundleLayout(NamedTuple):
    collection: Path  # an ordinary collection; it has no ledger until the first harvest
    descriptions: list[Path]  # files to deposit that hold no post
    data: list[Path]  # files to deposit that hold posts, or what was derived from them


def bundle_layout(folder: Path) -> BundleLayout | None:
    """None unless `folder` is a bundle. Only known files are listed, so credentials never are."""
    if not (folder / CONFIG_NAME).is_file():
        return None
    inside = folder.resolve()

    def files(*patterns: str) -> list[Path]:
        found = (path for pattern in patterns for path in folder.glob(pattern))
        return sorted(
            path
            for path in found
            if path.is_file()
            and not path.name.startswith(".")
            and path.resolve() != inside / CREDENTIALS_NAME
        )

    return BundleLayout(folder / COLLECTION_FOLDER, files(CONFIG_NAME, "status.db"), files(*_DATA))
