from stook_analysis.bundles.pruned_files import Row
from stook_archive.reading import Content


class Withholding:
    def __init__(self, bundle: object, collection: object) -> None:
        pass

    def hides(self, content: Content) -> bool:
        return False

    def hides_row(self, row: Row) -> bool:
        return False
