"""The largest inputs that are read. Each is far above a long thesis or a novel."""

from deer_cli.errors import DeerError

MAX_TEXT_BYTES = 32_000_000  # of a text file, a table's row, or a document's text: about ten copies of War and Peace
MAX_FILE_BYTES = 300_000_000  # of a document that may hold pictures
MAX_MARKUP_BYTES = 100_000_000  # of HTML, or of a Word or OpenDocument file's unpacked body
MAX_PAGES = 5000


def check_size(size: int, limit: int, name: str, of: str = "") -> None:
    if size > limit:
        raise DeerError(f"{name} is over the limit of {limit // 10**6} MB{of}; split it.")
