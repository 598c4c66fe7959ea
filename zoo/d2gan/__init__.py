"""The dual discriminator GAN and its baselines. docs/d2gan.md explains them."""

from zoo.d2gan.adversarial import Adversarial
from zoo.d2gan.baselines import GAN, UnrolledGAN
from zoo.d2gan.model import D2GAN

OBJECTIVES: dict[str, type[Adversarial]] = {"d2gan": D2GAN, "gan": GAN, "unrolled": UnrolledGAN}

__all__ = ["D2GAN", "GAN", "OBJECTIVES", "Adversarial", "UnrolledGAN"]
