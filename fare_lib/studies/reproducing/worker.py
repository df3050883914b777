"""A process that trains the runs it is given, one to a line of its input.

It stops as on SIGTERM when that input closes. This works on every system, and also ends it when
the command that started it is killed. A run that fails ends it too.
"""

import _thread
import json
import os
import signal
import threading
import time
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from lightning.pytorch import Callback, Trainer

from fare_lib.experiments import Settings, load_record, run
from fare_lib.experiments.runner import FILES
from fare_lib.memory import keep_freed_memory
from fare_lib.records import write_record
from fare_lib.stopping import Stopped, stoppable
from fare_lib.studies.reproducing.queue import FAILURE, LOG, STEP

#: On a fast GPU, a checkpoint after every short epoch would be much of the run's time.
CHECKPOINT_SECONDS = 10.0


class Follow(Callback):
    """Notes the run's step twice a second. It holds the data, so the next run finds them there."""

    work, noted = Path(), 0.0

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.data_on_device = pl_module.data

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if time.monotonic() > self.noted + 0.5 or trainer.is_last_batch:
            self.noted = time.monotonic()
            (self.work / STEP).write_text(str(trainer.global_step))


def train(order: dict[str, Any], follow: Follow) -> None:
    """Train one run in its folder, and then write its record."""
    work = follow.work = Path(order["work"])
    with (work / LOG).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if not all((work / name).exists() for name in FILES):  # else only the copy is left
        run(
            Settings.from_dict(order["settings"]),
            work,
            overwrite=True,
            progress=False,
            accelerator=order["accelerator"],
            devices=1,
            checkpoint_seconds=CHECKPOINT_SECONDS,
            callbacks=[follow],
        )
    write_record(Path(order["record"]), load_record(work) | order["notes"] | {"callbacks": []})


def _listen(orders: SimpleQueue[str]) -> None:
    with open(0, encoding="utf-8") as lines:  # not sys.stdin, whose lock would hold up the exit
        for line in lines:
            orders.put(line)
    while True:  # a request that comes while Lightning swaps handlers can be lost
        _thread.interrupt_main(signal.SIGTERM)
        time.sleep(2)


def main() -> None:
    """Work until told to stop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command passes Ctrl-C on as a clean stop
    keep_freed_memory()
    orders: SimpleQueue[str] = SimpleQueue()
    follow = Follow()
    with stoppable():
        threading.Thread(target=_listen, args=[orders], daemon=True).start()
        while True:
            try:
                train(json.loads(orders.get(timeout=0.2)), follow)
            except Empty:  # waiting without end would miss the request to stop
                continue
            except Stopped:
                return
            except Exception as error:
                (follow.work / FAILURE).write_text(str(error) or repr(error), encoding="utf-8")
                raise


if __name__ == "__main__":
    main()
