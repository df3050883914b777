"""What a representation is scored with: probes, each group's rates, and intervals."""

from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.group_probes import fit_adam_probe, fit_binary_probe
from fare_lib.scoring.intervals import mean_interval, plus_minus
from fare_lib.scoring.probes import (
    fit_label_probe,
    fit_linear_probe,
    fit_nonlinear_probe,
    fit_paper_probe,
    probe_all,
    r_squared,
)
from fare_lib.scoring.rates import (
    bootstrap,
    count_outcomes,
    equalized_odds,
    positive_rates,
    resample,
    slide_measures,
    summarise,
)

__all__ = [
    "PROBE_SET", "bootstrap", "count_outcomes", "equalized_odds", "fit_adam_probe",
    "fit_binary_probe", "fit_label_probe", "fit_linear_probe", "fit_nonlinear_probe",
    "fit_paper_probe", "mean_interval", "plus_minus", "positive_rates", "probe_all", "r_squared",
    "resample", "slide_measures", "summarise",
]  # fmt: skip
