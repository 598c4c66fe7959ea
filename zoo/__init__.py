"""D2GAN and the projected belief network, as Keras models."""
