"""The exceptions and the warning that the package raises."""


class MantissaError(Exception):
    """The base of the others. By itself, it means that the program refused its input or failed."""


class ProgramNotFoundError(MantissaError):
    pass


class DataError(MantissaError):
    """The data cannot be made into arrays for the model."""


class ModelError(MantissaError):
    """The model cannot be exported or changed. `module` is the path of the module or layer at fault, if one is."""

    def __init__(self, message: str, module: str | None = None) -> None:
        super().__init__(message)
        self.module = module


class MantissaWarning(UserWarning):
    pass
