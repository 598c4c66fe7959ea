"""What the rest of the package stands on. Nothing here knows a model or a kind of data."""

import keras

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"zoo needs Keras's TensorFlow backend, and this process uses {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow before Keras is imported."
    )
