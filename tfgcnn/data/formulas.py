"""Keeping text from being run as a formula when a spreadsheet opens a table that we wrote."""

from tfgcnn.data.profile import NUMBER


def escaped(cell: str) -> str:
    return "'" + cell if _runs(cell) else cell


def escaped_reversibly(cell: str) -> str:
    """A cell that only looks escaped gets a mark too, so that `unescaped` gives back any cell."""
    return "'" + cell if _runs(cell.lstrip("'")) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _runs(cell.lstrip("'")) else cell


def _runs(cell: str) -> bool:
    return cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell.strip())
