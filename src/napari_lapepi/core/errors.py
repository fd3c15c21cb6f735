"""The errors that this package raises on purpose, and their wording for users."""


class LapepiError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy, and is fit to show to a user."""


class TooLarge(LapepiError):
    """A result that does not fit in memory. It can still be made lazily."""


class Cancelled(Exception):
    """Raised from a progress callback to stop the work."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether Python, or PyTorch on any device, has run out of memory."""
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    )


def explain(error: BaseException) -> str:
    """One sentence for a user, whatever went wrong."""
    if isinstance(error, LapepiError):
        return str(error)
    if is_out_of_memory(error):
        return "There is not enough memory: use fewer or smaller views, close other programs, or choose the CPU."
    cause = " ".join(str(error).split())[:300]
    return f"Something unforeseen went wrong ({type(error).__name__}: {cause}): please report it with your file."
