"""A long number is masked whatever symbol stands between its groups."""

import pytest

from tfgcnn.runs.report.masking import masked


@pytest.mark.parametrize("symbol", "*|:+~#,，\\")
def test_any_symbol_joins_the_groups_of_a_number(symbol):
    assert masked(f"ssn 219{symbol}09{symbol}9981") == f"ssn •••{symbol}••{symbol}••••"
