"""COMPAS: whether a person was arrested again within two years."""

from fare_lib.data import compas
from fare_lib.experiments.tasks.base import TASKS
from fare_lib.experiments.tasks.tables import TableTask


class CompasTask(TableTask):
    """Left out: COMPAS's own scores, and all that was recorded after the screening."""

    title, read, label, epochs = "COMPAS", staticmethod(compas.load_compas), (compas.LABEL, 1), 4
    numbers, categories = compas.COUNTS, ("c_charge_degree", "c_charge_desc")
    attributes = {"race": "African-American", "sex": "Male", "age": None}
    best_trials = {
        "infonce": {"learning_rate": 0.03, "temperature": 0.5},
        "supervised": {"learning_rate": 0.003, "weight_decay": 1.0},
        "chi-square-dro": {"learning_rate": 0.01, "smallest_share": 0.5},
        "arl": {"learning_rate": 0.003, "weight_decay": 0.0},
        "tac": {"learning_rate": 0.01, "weight_decay": 0.0},
    }


TASKS["compas"] = CompasTask()
