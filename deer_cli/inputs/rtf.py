"""The writer's own words in an RTF file."""

import re

from striprtf.striprtf import rtf_to_text

from deer_cli.errors import DeerError, first_line

_REWRITES = {
    r"\\(?:deleted|v)\b": r"\\*",  # striprtf skips the rest of such a group: tracked deletions, hidden text
    r"\\(?:nest)?cell\b": r"\\par",
    r'HYPERLINK(?=\s+")': "",  # its pattern for links would swallow the text between two on a line
    r"(?:[0-9a-fA-F]{64,}+\s*+)++": "",  # pictures, which it would step through digit by digit
}


def read_rtf(data: bytes, name: str) -> str:
    source = data.decode("cp1252", "replace")  # all else is written as escapes
    if not source.rstrip("\0\r\n\t ").endswith("}"):
        raise DeerError(f"{name} is damaged (it breaks off); open it and save it again.")
    for pattern, replacement in _REWRITES.items():
        source = re.sub(pattern, replacement, source)
    try:
        text: str = rtf_to_text(source, errors="replace")
    except (LookupError, TypeError, ValueError) as error:
        raise DeerError(f"{name} is damaged ({first_line(error)}); open it and save it again.") from error
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # an emoji comes in two halves
