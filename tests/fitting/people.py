"""A made-up table in which height gives sex away, and skill decides who is hired."""

import numpy as np
import pandas as pd

SMOKE = {"preset": "smoke", "method": "leace", "progress": False, "label": "hired"}


def people(count=120):
    rng = np.random.default_rng(count)
    male, skill = rng.random(count) < 0.5, rng.normal(size=count).round(2)
    return pd.DataFrame(
        {
            "id": 500 + np.arange(count),
            "name": [f"person {number}" for number in range(count)],
            "sex": np.where(male, "male", "female"),
            "height": (165 + 14 * male + 3 * rng.normal(size=count)).round(1),
            "skill": skill,
            "test": (skill + rng.normal(size=count)).round(2),
            "years": rng.integers(30, size=count),
            "town": rng.choice(["Zürich", "Lyon", "São Paulo"], count),
            "hired": np.where(skill > 0, "yes", "no"),
        }
    )
