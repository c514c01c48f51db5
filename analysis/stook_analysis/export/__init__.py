"""Posts as tables, id lists and networks."""

from stook_analysis.export.api import export_posts
from stook_analysis.export.run import Exported

__all__ = ["Exported", "export_posts"]
