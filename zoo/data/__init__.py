"""From the name of a source to examples in three splits."""
