"""The labels of a simulation's patterns, and what a student has learned of them."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rsbjax.models.labels import RandomLabels, Teacher
from rsbjax.simulate.sampling import number, switch

Labels = Teacher | RandomLabels | None

# JAX compiles for each length of array, so fields are padded to a power of two, at least this.
_SHORTEST = 1024


def _probabilities(teacher: Teacher, fields: np.ndarray) -> np.ndarray:
    padded = np.resize(fields, max(_SHORTEST, 1 << fields.size.bit_length()))
    chances = np.asarray(jax.vmap(teacher.probability)(jnp.asarray(padded)))
    if chances.shape != padded.shape or not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError("The teacher must give one probability, from 0 to 1, for each field.")
    return chances[: fields.size]


@dataclass(frozen=True, eq=False)
class Task:
    """What a student is given to learn, and whether it has a bias."""

    labels: Labels = None
    bias: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.labels, Labels):
            raise ValueError(
                "labels must be Teacher(flips) or RandomLabels(positive), "
                f"not {type(self.labels).__name__}."
            )
        switch("bias", self.bias)

    @property
    def taught(self) -> bool:
        """Whether the labels are a teacher's."""
        return isinstance(self.labels, Teacher)

    @property
    def _positive(self) -> float:
        labels = self.labels
        return number("positive", labels.positive, 0) if isinstance(labels, RandomLabels) else 0.5

    @property
    def plain(self) -> bool:
        """Whether the labels are random and balanced, and there is no bias."""
        return not (self.taught or self.bias) and self._positive == 0.5

    @property
    def noiseless(self) -> bool:
        """Whether every label is the sign of a teacher's field."""
        fields = np.outer([-1, 1], np.geomspace(1e-9, 10, 200)).ravel()
        labels = self.labels
        return isinstance(labels, Teacher) and all(_probabilities(labels, fields) == (fields > 0))

    def draw(
        self, stream: np.random.Generator, patterns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and a teacher of length 1. From equal streams, more labels extend fewer."""
        count, inputs = patterns.shape
        teacher = stream.spawn(1)[0].standard_normal(inputs)
        teacher /= np.linalg.norm(teacher)
        chances: Any = self._positive
        if isinstance(self.labels, Teacher):
            chances = _probabilities(self.labels, patterns @ teacher)
        return np.where(stream.random(count) < 1 - chances, -1, 1), teacher

    def measure(self, teacher: np.ndarray, couplings: np.ndarray, bias: float) -> dict[str, float]:
        """A student's numbers, under the names that they have in the theory."""
        scalars = {}
        if self.taught:
            overlap = float(np.clip(teacher @ couplings / math.sqrt(teacher.size), -1, 1))
            scalars["teacher_overlap"] = overlap
            scalars["generalisation_error"] = math.acos(overlap) / math.pi
        return scalars | ({"bias": bias} if self.bias else {})

    def describe(self) -> dict[str, Any]:
        """The settings of a result, which are none for the plain task."""
        if self.plain:
            return {}
        if self.taught:
            return {"labels": "teacher"}
        return {"labels": "random", "positive": self._positive}
