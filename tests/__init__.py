import os

# The command sets this before it imports TensorFlow, and the tests import TensorFlow first.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
