"""Keeping text from being run as a formula when a spreadsheet opens a table that we wrote."""

from tfgcnn.data.profile import NUMBER


def escaped(cell: str) -> str:
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell.strip())
    return "'" + cell if runs else cell
