"""Searches many short texts at once, as the lines of one string."""


def find_lines(lines: str, pattern: str) -> list[int]:
    """Return the indices of the `lines` that contain `pattern`, in ascending order.

    A line break precedes each line, so a `pattern` that starts with one matches a line's start.
    """
    indices, offset, line_index = [], 0, -1
    while (start := lines.find(pattern, offset)) >= 0:
        line_index += lines.count("\n", offset, start + 1)
        indices.append(line_index)
        if (offset := lines.find("\n", start + 1)) < 0:
            break
    return indices
