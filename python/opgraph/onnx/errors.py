"""How a model is refused. A model or an input that is not valid raises ValueError."""


class UnsupportedModelError(NotImplementedError):
    """The model may be valid, but uses operators, types or attributes that opgraph lacks. The message names them."""
