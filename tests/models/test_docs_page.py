import re

import keras
import numpy as np

from tests.helpers import ROOT, make_rows, write_csv


def test_the_page_goes_from_a_dataset_to_fit_and_to_a_network_of_ones_own(tmp_path):
    write_csv(tmp_path / "reviews.csv", make_rows())
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/keras.md").read_text(), re.S):
        exec(block, names)
    ids, labels = next(iter(names["datasets"].labelled(names["pairs"], names["vocabulary"], 32)))
    logits = keras.saving.load_model("reviews.keras")(ids)
    np.testing.assert_array_equal(np.argmax(logits, axis=1), labels)
    assert min(names["run"].metrics["valid"]["accuracy_alone"].values()) >= 0.8
    assert "model=Dilated" in (names["run"].run_dir / "report.html").read_text()
