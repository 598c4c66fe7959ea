"""CSV, TSV and Parquet files as sources of rows."""

import numpy as np

from zoo.core.labels import NO_LABEL, label_indices, sorted_classes
from zoo.data.listing import TRAIN, Listing
from zoo.kinds import Table
from zoo.kinds.base import Decoded
from zoo.kinds.files import Prepared
from zoo.kinds.table import read_table


def list_table(path: str, preprocessor: Table, labelled: bool) -> Listing:
    """The rows of a table. They are not cached, since reading them takes seconds.

    Args:
        path: The file.
        preprocessor: The model's, which names the column of labels.
        labelled: Whether the rows need labels.
    """
    frame = read_table(path)
    names = preprocessor.labels(frame) if labelled else []
    classes = sorted_classes(name for name in names if name is not None)
    return Listing(
        classes=classes,
        labels=label_indices(names, classes) if labelled else np.full(len(frame), NO_LABEL),
        parts=np.full(len(frame), TRAIN),
        originals=lambda: iter([Decoded(frame)]),
        prepare=lambda rows, table: Prepared(table.examples(frame)[rows]),
    )
