"""Count the work in a CelebA ``paper`` step, and estimate Table 2's time on one H100 from it.

python -m benchmarks.device_step [METHOD]

It needs CelebA, about 8 GiB and no GPU: the counts come from the tests' simulated device. The times
are estimates from the assumptions below, and stand only until a GPU has been timed. They count
no gain from compiling the backbone.
"""

import argparse

from lightning.pytorch import Callback

from fare_lib.experiments import preset_settings, run
from fare_lib.studies.paper import table_2
from tests.gpu.simulated import simulated_cuda

#: What we assume of an H100: 80% of its 3 TB/s, 40% of its 800 TFLOP/s in bfloat16, and the time
#: that Python takes to launch an operation. Arithmetic and memory traffic do not overlap.
BYTES_A_SECOND, FLOP_A_SECOND, LAUNCH_SECONDS = 2.4e12, 320e12, 12e-6
#: ResNet-18 takes 1.82e9 multiply-adds at 224 pixels. The backward pass takes twice as many.
FLOP_A_VIEW = 3 * 2 * 1.82e9 * (128 / 224) ** 2
TRAINING_FACES = 162_770
#: A run's three pauses to be scored on the way, and its last scoring, which the next run overlaps.
PAUSE_SECONDS, SCORING_SECONDS = 30, 90


class Counted(Exception):
    """One whole step has been counted."""


class CountSecondStep(Callback):
    def __init__(self, card):
        self.card = card

    def on_train_batch_start(self, *arguments):
        self.card.operations.clear()
        self.card.traffic = 0

    def on_train_batch_end(self, trainer, *arguments):
        if trainer.global_step == 2:
            raise Counted(self.card.operations.total(), self.card.traffic)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("method", nargs="?", default="fare")
    settings = preset_settings("celeba", parser.parse_args().method, "paper", rows=1024)
    try:
        with simulated_cuda() as card:
            run(settings, progress=False, callbacks=[CountSecondStep(card)])
    except Counted as counted:
        operations, traffic = counted.args
    schedule = settings.schedule
    flop = 2 * schedule.batch_size * FLOP_A_VIEW
    step = max(operations * LAUNCH_SECONDS, traffic / BYTES_A_SECOND + flop / FLOP_A_SECOND)
    one_run = step * schedule.epochs * schedule.steps_per_epoch(TRAINING_FACES) + PAUSE_SECONDS
    runs = len(table_2()) - 1  # the control is not trained
    hours = (runs * one_run + SCORING_SECONDS) / 3600
    print(f"Counted: {operations} operations and {traffic / 1e9:.1f} GB of memory traffic a step.")
    print(
        f"Estimated: {1000 * step:.0f} ms a step, {one_run / 60:.0f} minutes a run, and "
        f"{hours:.1f} hours for one seed of Table 2's {runs} trained rows."
    )


if __name__ == "__main__":
    main()
