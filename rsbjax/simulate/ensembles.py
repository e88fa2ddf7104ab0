"""Where a simulation's patterns come from."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from rsbjax._checks import whole
from rsbjax.models.coding import one_hot
from rsbjax.models.spectrum import Spectrum
from rsbjax.simulate.sampling import MOST_INPUTS


class AbstractEnsemble(ABC):
    """Patterns of `inputs` numbers each, of which a sample may have up to `size`."""

    inputs: int
    size: float = math.inf

    @abstractmethod
    def draw(self, stream: np.random.Generator, count: int) -> np.ndarray:
        """A pattern in each row. From equal streams, a larger count must extend a smaller one."""

    @property
    @abstractmethod
    def spectrum(self) -> Spectrum:
        """That of the patterns' second moments, for the theory."""

    def __repr__(self) -> str:
        return type(self).__name__


class Gaussian(AbstractEnsemble):
    """Independent inputs of mean 0 and variance 1."""

    def __init__(self, inputs: int) -> None:
        self.inputs = whole("inputs", inputs, 1, MOST_INPUTS)

    def draw(self, stream: np.random.Generator, count: int) -> np.ndarray:
        return stream.standard_normal((count, self.inputs))

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum([1.0], [float(self.inputs)])


class Correlated(AbstractEnsemble):
    """Gaussian inputs, one for each eigenvalue. No margin depends on the eigenvectors."""

    def __init__(self, eigenvalues: ArrayLike) -> None:
        self._spectrum = Spectrum(np.asarray(eigenvalues))
        self._deviations = np.sqrt(np.asarray(self._spectrum.eigenvalues))
        self.inputs = len(self._deviations)

    @staticmethod
    def from_covariance(C: ArrayLike) -> "Correlated":
        """Gaussian inputs with these second moments, in the basis of their eigenvectors."""
        return Correlated(Spectrum.from_covariance(np.asarray(C)).eigenvalues)

    def draw(self, stream: np.random.Generator, count: int) -> np.ndarray:
        return stream.standard_normal((count, self.inputs)) * self._deviations

    @property
    def spectrum(self) -> Spectrum:
        return self._spectrum


class OneHot(AbstractEnsemble):
    """Bethge, Kühn and Horner's code of `modules` groups of `bits` random inputs."""

    def __init__(self, bits: int, modules: int) -> None:
        self.bits = whole("bits", bits, 1, int(math.log2(MOST_INPUTS)))
        self.modules = whole("modules", modules, 1, MOST_INPUTS >> self.bits)
        self.inputs = self.modules << self.bits

    def draw(self, stream: np.random.Generator, count: int) -> np.ndarray:
        spins = np.where(stream.random((count, self.modules * self.bits)) < 0.5, -1, 1)
        return one_hot(spins, self.bits)

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum.one_hot(self.bits, self.modules)

    def __repr__(self) -> str:
        return f"OneHot(bits={self.bits}, modules={self.modules})"


class Data(AbstractEnsemble):
    """The rows of `patterns`, as they are, drawn without replacement."""

    def __init__(self, patterns: ArrayLike) -> None:
        self._spectrum = Spectrum.from_patterns(patterns)  # type: ignore[arg-type]
        self._patterns = np.asarray(patterns)
        self.size, self.inputs = self._patterns.shape

    def draw(self, stream: np.random.Generator, count: int) -> np.ndarray:
        return np.asarray(self._patterns[stream.permutation(len(self._patterns))[:count]], float)

    @property
    def spectrum(self) -> Spectrum:
        return self._spectrum
