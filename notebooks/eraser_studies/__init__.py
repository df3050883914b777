"""The code behind the stored records of chapters 13 to 15. It is no part of the library.

``verdicts.py``, ``adult.py`` and ``erasure.py`` each run one chapter's rows. ``leaks.py`` and
``problems.py`` make or load the data.
``contrastive.py`` and ``adversary.py`` train the networks that the erasers are compared with.
"""
