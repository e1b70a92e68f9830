"""What stands above the rows of a table: comments, titles, a count and the column names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpusolve.io.names import plain_name
from gpusolve.io.text import cells

HeaderTest = Callable[[list[str]], bool]
NAME_THEM = "Name a cloud's columns in their order, as in --columns {} (in Python, columns=)."

# A spreadsheet's #N/A or #VALUE! starts a row of data, not a comment.
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%)+\s*")
_HEADER_WITHIN = 30  # lines
_DATE = re.compile(r"\s*\d{1,4}([-./])\d\d?\1\d{1,4}[\s,;]*")
_MOST_TITLES = 10_000
_LABEL = re.compile(r"^\w+:\s+")
_LENGTH_UNIT = re.compile(r"[(\[]?([mck]?m|ft|in|met(er|re)s?|feet)[)\]]?", re.I)
_WORD_WITH_UNIT = re.compile(r"[^\s(\[]+(?:\s*[(\[].{0,100}?[)\]])?")


@dataclass(frozen=True)
class Heading:
    names: list[str] | None
    comments: list[str]  # titles too, without any comment mark
    count: int | None


def find_heading(
    all_lines: list[str],
    lines: Sequence[int],
    delimiter: str | None,
    is_header: HeaderTest | None,
    renamed: bool,
) -> tuple[Heading, int]:
    """The heading, and how many of `lines` (the numbers of those with content) belong to it."""
    last = trimmed(cells.split(all_lines[lines[-1] - 1], delimiter))
    start = _header_place([all_lines[number - 1] for number in lines[:_HEADER_WITHIN]], delimiter, is_header)
    while start < len(lines) and _is_heading(all_lines[lines[start] - 1], delimiter, last, is_header):
        start += 1
        if start > _MOST_TITLES:
            raise ValueError(f"there are no rows of numbers in the first {_MOST_TITLES:,} lines.")
    if start == len(lines):
        raise ValueError(f"line {lines[-1]}: there are no rows of numbers, up to this last line.")
    width = len(trimmed(cells.split(all_lines[lines[start] - 1], delimiter)))
    names, comments, count = None, [], None
    unexplained = None
    for number, line in enumerate(all_lines[: lines[start] - 1], start=1):
        mark = COMMENT.match(line)
        content = line[mark.end() :] if mark else line
        if not content.strip(' \t,;|"'):
            continue
        if not mark and count_in(content) is not None:
            count = count_in(content)
        elif is_header and (found := _names(content, delimiter, is_header, width, bool(mark))):
            names, unexplained = found, None
        else:
            comments.append(content.strip())
            row = trimmed(cells.split(line, delimiter))
            if not mark and is_header and (not _are_units(row) if names else len(row) == width):
                unexplained = number
    if unexplained and (names or not renamed):
        raise ValueError(
            f"line {unexplained}: {all_lines[unexplained - 1][:60]!r} is neither a row of numbers nor "
            f"a header that names x, y and z. {NAME_THEM.format('x,y,z')} If it is a remark, start it with #."
        )
    return Heading(names, comments, count), start


def _header_place(top: list[str], delimiter: str | None, is_header: HeaderTest | None) -> int:
    """Above a header, a line with under two numbers is a title, whatever it starts with. 0 if none is."""
    for place, line in enumerate(top if is_header else ()):
        words = [cell for cell in cells.split(line, delimiter) if cell]
        if sum(map(cells.is_number, words)) > 1:
            break
        if is_header and is_header(words):
            return place
    return 0


def _is_heading(line: str, delimiter: str | None, row: list[str], is_header: HeaderTest | None) -> bool:
    """Whether the line is unlike `row`, a row of data. A damaged row must not pass for a title."""
    words = [cell for cell in cells.split(line, delimiter) if cell]
    numbers = sum(map(cells.is_number, words))
    if count_in(line) is not None or _DATE.fullmatch(line):
        return len(row) > 1
    if is_header and is_header(words):
        return True
    if numbers == 0:
        return not re.fullmatch(r"[-+.,;\d\seE]+|\s*#.*", plain_name(line))
    # "2024 survey" has letters where a row has only numbers.
    is_prose = (
        numbers == 1 < len(row)
        and all(map(cells.is_number, row))
        and any(word.isalpha() and not cells.is_number(word) for word in words[1:2])
    )
    return (
        (is_prose or (words[0][0].isalpha() and not cells.is_number(words[0])))
        and any(map(cells.is_number, row[:1]))
        and len(words) != len(row)
    )


def _are_units(row: list[str]) -> bool:
    return sum(_LENGTH_UNIT.fullmatch(cell) is not None for cell in row) >= 2


def count_in(line: str) -> int | None:
    """The number, if the line is a count of rows."""
    found = re.fullmatch(r'\s*("?)([0-9]{1,18})( points| vertices)?\1[\s,;"]*', line)
    return int(found[2]) if found else None


def header_splits(line: str, delimiter: str | None, commented: bool) -> list[list[str]]:
    """The ways to read a line as names, best first. A header is often typed with another delimiter."""
    if commented:
        line = _LABEL.sub("", line)
    splits = [trimmed(cells.split(line, each)) for each in (delimiter, *cells.DELIMITERS)]
    return splits if '"' in line else [*splits, _WORD_WITH_UNIT.findall(line)]


def _names(
    line: str, delimiter: str | None, is_header: HeaderTest, width: int, commented: bool
) -> list[str] | None:
    """The column names in this line, if it has them."""
    headers = [names for names in header_splits(line, delimiter, commented) if is_header(names)]
    fitting = [names for names in headers if len(names) == width]
    return next(iter(fitting if commented else fitting + headers), None)


def trimmed(row: list[str]) -> list[str]:
    """Without the empty cells that trailing delimiters make."""
    return row[: max((place + 1 for place, cell in enumerate(row) if cell), default=0)]
