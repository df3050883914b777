"""Embeddings that come as a table keep their meaning, and a caller's autocast changes nothing."""

import numpy as np
import pandas as pd
import pytest
import torch

from fare_lib import TransportEraser, audit, fit, load_fitted
from fare_lib.cli import main
from tests.fitting.people import SMOKE, people

pytestmark = pytest.mark.usefixtures("brief")
TABLE = people()
VECTORS = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 12))).add_prefix("e")
VECTORS["e2"] += 4 * (TABLE["sex"] == "male")


@pytest.mark.parametrize("through", ["python", "files"])
def test_columns_are_matched_by_name(tmp_path, through):
    reordered = VECTORS[sorted(VECTORS)]  # e0, e1, e10, e11, e2, ...
    if through == "python":
        fit(TABLE, sensitive="sex", embeddings=VECTORS, out=tmp_path / "out", **SMOKE)
    else:
        for name, table in {"rows": TABLE, "h": VECTORS, "new": reordered}.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        flags = [f"--embeddings={tmp_path / 'h.csv'}", f"--out={tmp_path / 'out'}"]
        flags += ["--sensitive=sex", "--method=leace"]
        assert main(["fit", str(tmp_path / "rows.csv"), *flags]) in (3, 4)
        reordered = tmp_path / "new.csv"
    encoder = load_fitted(tmp_path / "out")
    wanted = encoder.embed(embeddings=VECTORS.to_numpy())
    unnamed = pd.DataFrame(VECTORS.to_numpy())
    for same in (reordered, VECTORS.assign(id=7), unnamed, VECTORS.add_prefix("other ")):
        np.testing.assert_allclose(encoder.embed(embeddings=same), wanted, atol=1e-5)
    with pytest.raises(ValueError, match="lack the column 'e2'"):
        encoder.embed(embeddings=VECTORS.rename(columns={"e2": "id"}))


def test_autocast_changes_no_audit_eraser_or_fit():
    def results():
        erased = TransportEraser().fit_transform(VECTORS, sensitive=TABLE["sex"])
        fitted = fit(TABLE, sensitive="sex", embeddings=VECTORS, **SMOKE)
        report = audit(VECTORS, sensitive=TABLE["sex"])
        return erased.tolist(), fitted.record["kept_variance"], report.to_dict()

    outside = results()
    with torch.autocast("cpu"):
        assert results() == outside


@pytest.mark.parametrize(("name", "kind"), [("id", int), ("user_id", float), ("row", int)])
def test_a_column_that_numbers_the_rows_is_refused_in_any_container(tmp_path, name, kind):
    frame = pd.DataFrame(VECTORS).assign(**{name: np.arange(len(VECTORS), dtype=kind)})
    frame.to_csv(tmp_path / "h.csv", index=False)
    frame.to_parquet(tmp_path / "h.parquet")
    for source in (frame, tmp_path / "h.csv", tmp_path / "h.parquet"):
        with pytest.raises(ValueError, match=f"column '{name}' is no dimension"):
            audit(source, sensitive=TABLE["sex"])
