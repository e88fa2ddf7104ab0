"""The check of the model that each function of this package begins with."""

from rsbjax.models.spin_glass import AbstractSpinGlass
from rsbjax.replica.abstract import AbstractModel, single


def checked_glass(model: AbstractModel) -> AbstractSpinGlass:
    """A user's model, which must be a single spin glass."""
    model = single(model)
    if not isinstance(model, AbstractSpinGlass):
        raise ValueError(f"This takes a spin glass, such as SK(), not {type(model).__name__}.")
    if model.scalars:
        raise ValueError("This takes a spin glass without a ferromagnetic term.")
    return model
