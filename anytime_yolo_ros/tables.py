"""Tables for the terminal."""

from collections.abc import Mapping, Sequence


def format_table(rows: Sequence[Mapping[str, str]]) -> str:
    """The keys are the headings. Columns of numbers align right, and the others left."""
    columns = []
    for heading in dict.fromkeys(key for row in rows for key in row):
        cells = [_printable(row.get(heading, "-")) for row in rows]
        align = str.rjust if all(map(_is_number, cells)) else str.ljust
        width = max(map(len, [heading, *cells]))
        columns.append([align(cell, width) for cell in [heading, *cells]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def percent(fraction: float, digits: int = 1) -> str:
    return f"{100 * fraction:.{digits}f}"


def _printable(text: str) -> str:
    """Class names come from users' files, and must not break lines or steer the terminal."""
    return text if text.isprintable() else repr(text)


def _is_number(cell: str) -> bool:
    return not cell.removeprefix("-").strip("0123456789.,%×")
