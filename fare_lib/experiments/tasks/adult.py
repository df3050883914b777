"""Adult: whether a person earns more than $50,000."""

from fare_lib.data.adult import load_adult
from fare_lib.experiments.tasks.base import TASKS
from fare_lib.experiments.tasks.tables import TableTask


class AdultTask(TableTask):
    """Left out: the survey's sampling weight, and ``education``, a copy of ``education-num``."""

    title, read, label, epochs = "Adult", staticmethod(load_adult), ("income", ">50K"), 1
    numbers = ("age", "education-num", "capital-gain", "capital-loss", "hours-per-week")
    categories = ("workclass", "marital-status", "occupation", "relationship", "native-country")
    attributes = {"sex": "Male", "race": "White", "age": None}
    best_trials = {
        "infonce": {"learning_rate": 0.03, "temperature": 0.1},
        "supervised": {"learning_rate": 0.03, "weight_decay": 0.0},
        "chi-square-dro": {"learning_rate": 0.03, "smallest_share": 0.5},
        "arl": {"learning_rate": 0.03, "weight_decay": 0.0},
        "tac": {"learning_rate": 0.003, "weight_decay": 0.0},
    }


TASKS["adult"] = AdultTask()
