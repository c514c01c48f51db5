"""What the rest of Stook needs to know of a SMET bundle's folder."""

from pathlib import Path
from typing import NamedTuple

CONFIG_NAME = "config.yaml"
CREDENTIALS_NAME = "credentials.yaml"
COLLECTION_FOLDER = "collection"

# SMET made nested folders of a race with a slash in its name, and with Spark a folder of parts.
_PAGES = ("raw/*/**/*_run/*.json*", "compressed/*/**/*_run.tar.bz2")
_DERIVED = (
    "pruned/*/**/*_run.json",
    "pruned/*/**/*_run/*",
    "analyzed/*/**/*_run.json",
    "analyzed/analysis_config.json",
)


class BundleLayout(NamedTuple):
    collection: Path  # an ordinary collection; it has no ledger until the first harvest
    descriptions: list[Path]  # files to deposit that hold no post
    pages: list[Path]  # raw pages, and archives of them
    derived: list[Path]  # pruned files and summaries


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

    descriptions = files(CONFIG_NAME, "status.db")
    return BundleLayout(folder / COLLECTION_FOLDER, descriptions, files(*_PAGES), files(*_DERIVED))
