"""The code behind the stored records of chapters 14 and 15. It is no part of the library.

``adult.py`` and ``erasure.py`` each run one chapter's rows. ``problems.py`` loads the data, and
``contrastive.py`` and ``adversary.py`` train the networks that the erasers are compared with.
"""
